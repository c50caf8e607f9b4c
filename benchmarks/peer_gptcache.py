"""GPTCache's side of `benchmarks.cache`. It runs in its own environment, and times each line of questions."""

import json
import sys
import time
from pathlib import Path

import faiss
import numpy as np
import torch
from gptcache import Cache, Config
from gptcache.adapter.api import get
from gptcache.embedding import SBERT
from gptcache.manager import CacheBase, VectorBase, get_data_manager
from gptcache.processor.pre import get_prompt
from gptcache.similarity_evaluation import SearchDistanceEvaluation


def main(folder):
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
    job, vectors = json.loads((folder / "job.json").read_text()), np.load(folder / "vectors.npz")
    stored, known = job["stored"], dict(zip(job["asked"], vectors["asked"], strict=True))
    embed = SBERT(job["model"]).to_embeddings if job["model"] else lambda text, **_: known[text]
    manager = get_data_manager(
        CacheBase("sqlite", sql_url=f"sqlite:///{folder}/peer.db"),
        VectorBase("faiss", dimension=384, index_path=str(folder / "peer.index")),
        max_size=len(stored) * 2,
    )
    manager.import_data(stored, [job["answer"]] * len(stored), list(vectors["stored"]), [None] * len(stored))
    cache = Cache()
    cache.init(
        pre_embedding_func=get_prompt,
        embedding_func=embed,
        data_manager=manager,
        similarity_evaluation=SearchDistanceEvaluation(),
        config=Config(enable_token_counter=False),
    )
    for line in sys.stdin:
        seconds = []
        for question in json.loads(line):
            start = time.perf_counter()
            answer = get(question, cache_obj=cache)
            seconds.append(time.perf_counter() - start)
            assert answer == job["answer"]
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
