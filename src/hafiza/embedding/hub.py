"""Fetching a model's files from the Hugging Face hub, a mirror of it, or its cache on disk."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, list_repo_files, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from hafiza.embedding.attempts import Attempt
from hafiza.errors import ModelError

CONFIGS = ["config*.json", "modules.json", "sentence_bert_config.json", "*Pooling/config.json"]
_CONTACT_SECONDS = 20


class Snapshot:
    """One revision of a model. Making it fetches the small files, into `folder`.

    A mirror may hold only a model's main branch. That stands in for `revision` if the `checksums` hold.
    """

    def __init__(self, model: str, revision: str | None = None, checksums: Mapping[str, str] = {}) -> None:
        self._model = model
        self._checksums = checksums
        revisions = list(dict.fromkeys((revision, None)))

        def contact() -> tuple[Path, list[str]]:
            folder = self._configs(revisions, offline=False)
            return folder, list_repo_files(model, revision=folder.name)

        self._unreachable: Exception | None = None
        try:  # The hub's client would wait for ever for the list of a model's files.
            self.folder, self._files = Attempt(contact).result(_CONTACT_SECONDS, constants.ENDPOINT)
        except Exception as error:
            try:
                self.folder, self._files = self._configs(revisions, offline=True), []
            except LocalEntryNotFoundError:
                raise error from None
            self._unreachable = error

    def fetch(self, file: str) -> None:
        """Put the file in `folder`, if the model has it."""
        path = self.folder / file
        if file in self._files and not path.is_file():
            hf_hub_download(self._model, file, revision=self.folder.name)
        if file in self._checksums:
            if self._unreachable and not path.is_file():
                raise self._unreachable
            with path.open("rb") as content:
                if hashlib.file_digest(content, "sha256").hexdigest() != self._checksums[file]:
                    raise ModelError(f"{path} is not the file of the pinned revision")

    def _configs(self, revisions: list[str | None], *, offline: bool) -> Path:
        try:
            folder = snapshot_download(
                self._model, revision=revisions[0], allow_patterns=CONFIGS, local_files_only=offline
            )
        except (HfHubHTTPError, LocalEntryNotFoundError):
            if len(revisions) == 1:
                raise
            return self._configs(revisions[1:], offline=offline)
        return Path(folder)
