"""A chat model that runs in this process, on mistral.rs."""

import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hafiza.core.forks import PerProcess
from hafiza.core.once import Loaded
from hafiza.errors import ModelError, needs_extra
from hafiza.models.blocking import BlockingModel
from hafiza.protocols.chat_completions import CHAT_COMPLETIONS
from hafiza.protocols.completion import Completion

# Small models can ramble until their window is full.
_MAX_TOKENS = 512
_HUB_SECONDS = 20
_FILES = ["*.json", "*.jinja", "model*.safetensors"]
_SAME_NAME = ("max_tokens", "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty")
_PARAMETERS = {name: name for name in _SAME_NAME} | {
    "max_completion_tokens": "max_tokens",
    "stop": "stop_seqs",
}

# The engine's threads do not survive a fork, so each process loads its own.
_runners: PerProcess[Loaded[Any]] = PerProcess(Loaded)


class LocalModel(BlockingModel):
    """A model from the hub or a folder. Instances share one loaded copy."""

    def __init__(self, name: str) -> None:
        from importlib.util import find_spec

        with needs_extra("local"):
            if find_spec("mistralrs") is None:
                raise ModuleNotFoundError(name="mistralrs")
        folder = Path(name).expanduser()
        self.name = str(folder.resolve()) if folder.is_dir() else name
        self.identity = f"local:{self.name}"

    def _reply(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], stream: bool
    ) -> Generator[str | Completion, None, None]:
        plain, options = [_plain(message) for message in messages], _options(parameters)
        os.environ.setdefault("RUST_LOG", "off")
        import mistralrs

        runner = _runners.get().get(self.name, self._load)
        request = mistralrs.ChatCompletionRequest(messages=plain, model="default", stream=True, **options)
        pieces = []
        for chunk in runner.send_chat_completion_request(request):
            choice = chunk.choices[0]
            pieces.append(choice.delta.content or "")
            yield pieces[-1]
            if choice.finish_reason:
                whole = {"message": {"content": "".join(pieces)}, "finish_reason": choice.finish_reason}
                usage = {key: getattr(chunk.usage, key, 0) for key in ("prompt_tokens", "completion_tokens")}
                yield CHAT_COMPLETIONS.completion({"choices": [whole], "usage": usage})
                return
        raise ModelError(f"the reply of {self.name} broke off before it was finished")

    def folder(self) -> str:
        """Where the model's files are, once they have been downloaded."""
        return self.name if Path(self.name).is_absolute() else _download(self.name)

    def _load(self) -> Any:
        import mistralrs

        which: Any = mistralrs.Which.Plain(model_id=self.folder())
        return mistralrs.Runner(which, token_source="none")


def _download(name: str) -> str:
    """Through the hub's own client, which shows progress and honours proxies and certificates."""
    from huggingface_hub import model_info, snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return snapshot_download(name, allow_patterns=_FILES, local_files_only=True)
    except LocalEntryNotFoundError:
        # The download's own first request has no timeout, so a silent hub would hang it.
        model_info(name, timeout=_HUB_SECONDS)
        return snapshot_download(name, allow_patterns=_FILES)


def _options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in parameters.items() if value is not None}
    if unknown := given.keys() - _PARAMETERS.keys():
        raise ModelError(f"a local model does not take {', '.join(sorted(unknown))}")
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]
    return {"max_tokens": _MAX_TOKENS} | {_PARAMETERS[key]: value for key, value in given.items()}


def _plain(message: dict[str, Any]) -> dict[str, str]:
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    role = "system" if message["role"] == "developer" else message["role"]
    return {"role": role, "content": content.encode(errors="replace").decode()}
