"""Fills a PostgreSQL cache with many vectors at once, and checks searches against brute force."""

import numpy as np
import psycopg

import hafiza
from hafiza.core.json import digest


def topical(count, width, seed):
    """Unit vectors around topics that every tenant shares, so that one tenant's crowd another's."""
    topics = np.random.default_rng(0).normal(size=(200, width))
    random = np.random.default_rng(seed)
    vectors = topics[random.integers(len(topics), size=count)] + random.normal(size=(count, width)) * 0.6
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


class Crowd:
    """One tenant's entries: copies of one stored answer, each with its own vector."""

    def __init__(self, memory, tenant, vectors):
        self.tenant, self.vectors = tenant, vectors
        first = memory.cache.store(
            "Question", "Answer", hafiza.Scope(tenant=tenant, model="m"), cache="exact"
        )
        self.partition = digest("the space of", tenant)
        with psycopg.connect(memory.settings.db) as connection, connection.cursor() as cursor:
            cursor.execute("CREATE TEMP TABLE given (n int, v real[])")
            with cursor.copy("COPY given FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(["int4", "float4[]"])
                for row in enumerate(vectors.tolist()):
                    copy.write_row(row)
            changed = {
                "id": "tenant || ' ' || n",
                "key_hash": "md5(tenant || n)",
                "space_hash": f"'{self.partition}'",
                "words_hash": "NULL",
                "ordinal": "ordinal + n + 1",
                "dimensions": "cardinality(v)",
                "embedding": "v::vector",
            }
            columns = [column.name for column in cursor.execute("TABLE hafiza_entries LIMIT 0").description]
            values = ", ".join(changed.get(name, name) for name in columns)
            cursor.execute(
                f"INSERT INTO hafiza_entries SELECT {values} FROM hafiza_entries, given WHERE id = %s",
                [first],
            )
            cursor.execute("UPDATE hafiza_clocks SET stored = stored + %s", [len(vectors)])
            cursor.execute("ANALYZE hafiza_entries")

    def nearest(self, memory, vector, k=10):
        return [offer.id for offer in memory.store.cache.nearest(self.tenant, self.partition, vector, k, -1)]

    def truly_nearest(self, vector, k=10):
        return [f"{self.tenant} {n}" for n in np.argsort(-(self.vectors @ vector))[:k]]

    def recall(self, memory, queries):
        """The share of the ten nearest that the store finds."""
        found = [len({*self.nearest(memory, one)} & {*self.truly_nearest(one)}) for one in queries]
        return sum(found) / 10 / len(queries)
