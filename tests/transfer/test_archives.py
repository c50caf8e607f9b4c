import io
import zlib
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

from hafiza.core.archives import open_archive
from hafiza.errors import InvalidInput, LimitExceeded


def zipped(method=ZIP_DEFLATED, **claims):
    file = io.BytesIO()
    with ZipFile(file, "w", method) as archive:
        archive.writestr("small", "text")
        archive.writestr("large", bytes(2**21))
        for name, value in claims.items():
            setattr(archive.getinfo("large"), name, value)
    return file


def test_only_wanted_members_count_towards_the_limit():
    with open_archive(zipped(), 2**20, lambda name: name == "small") as archive:
        assert archive.read("small") == b"text"
    with pytest.raises(LimitExceeded, match="2 MiB, and the limit is 1 MiB"), open_archive(zipped(), 2**20):
        pass


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (zipped(file_size=9, CRC=zlib.crc32(bytes(9))), "damaged"),
        (zipped(file_size=9, CRC=zlib.crc32(bytes(10))), "stated size"),
        (io.BytesIO(zipped().getvalue()[:-30]), "cut short"),
        (zipped(flag_bits=1), "password"),
        (zipped(ZIP_BZIP2), "unusual method"),
    ],
)
def test_a_zip_that_cannot_be_trusted_is_refused_with_its_cause(file, cause):
    with pytest.raises(InvalidInput, match=cause), open_archive(file, 2**22):
        pass
