"""Opening zip files, which Office documents and chat exports are, within a limit on their unpacked size."""

import copy
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from hafiza.errors import InvalidInput, LimitExceeded

ZIP_MARK = b"PK\x03\x04"
MAX_MEMBERS = 20_000
_ENCRYPTED = 1


@contextmanager
def open_archive(
    file: IO[bytes], most_bytes: int, wanted: Callable[[str], bool] = lambda name: True
) -> Iterator[ZipFile]:
    """A zip whose `wanted` members are whole and unpack to at most `most_bytes` together. Read no others.

    After this check a library may be given the same file. Raises `LimitExceeded`, from the zip's directory
    alone, and `InvalidInput` for one that is damaged or has a password.
    """
    try:
        archive = ZipFile(file)
        members = [member for member in archive.infolist() if wanted(member.filename)]
        if len(members) > MAX_MEMBERS:
            raise LimitExceeded(f"it holds more than {MAX_MEMBERS:,} files")
        if (size := sum(member.file_size for member in members)) > most_bytes:
            raise LimitExceeded(
                f"it unpacks to {size / 2**20:,.0f} MiB, and the limit is {most_bytes / 2**20:,.0f} MiB"
            )
        for member in members:
            _check(archive, member)
    except InvalidInput:  # which is a ValueError too
        raise
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError) as error:
        raise InvalidInput(f"it is damaged or cut short ({error})") from None
    with archive:
        yield archive


def _check(archive: ZipFile, member: ZipInfo) -> None:
    if member.flag_bits & _ENCRYPTED:
        raise InvalidInput("it has a password: save it without one")
    # The other methods unpack a whole block at once, however large it is.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InvalidInput("it is packed by an unusual method: unpack it, or zip it again in the usual way")
    # Reading one byte past the stated size shows a member that is larger than its directory says.
    longer = copy.copy(member)
    longer.file_size += 1
    with archive.open(longer) as packed:
        if sum(map(len, iter(lambda: packed.read(2**20), b""))) != member.file_size:
            raise BadZipFile(f"{member.filename!r:.80} is not of its stated size")
