"""A version on the bytes that Hafiza derives and stores, so that no release misreads another's."""

from dataclasses import dataclass

# 0xC1 starts neither MessagePack nor UTF-8.
_MARK = b"\xc1Hfz"


@dataclass(frozen=True)
class BlobFormat:
    """One layout of one kind of blob. A blob with no mark is of version 1, which had none."""

    version: int

    def marked(self, body: bytes) -> bytes:
        return _MARK + bytes([self.version]) + body

    def body_of(self, blob: bytes) -> bytes | None:
        """None for a blob of any other version: derive it again from its source."""
        if blob.startswith(_MARK):
            return blob[len(_MARK) + 1 :] if blob[len(_MARK)] == self.version else None
        return blob if self.version == 1 else None
