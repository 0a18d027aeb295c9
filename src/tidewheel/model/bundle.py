"""A bundle: the DAG folder at one moment, as a zip archive named by its content."""

import hashlib
import io
import zipfile
from collections.abc import Mapping

from tidewheel.errors import NewerFormat

FORMAT = 1
_COMMENT = b"tidewheel bundle "


def blob_name(bundle: str) -> str:
    return f"bundles/{bundle}.zip"


def name_of(files: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        digest.update(path.encode(errors="surrogateescape") + b"\0" + hashlib.sha256(files[path]).digest())
    return digest.hexdigest()[:24]


def pack(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = b"%s%d" % (_COMMENT, FORMAT)
        for path in sorted(files):
            archive.writestr(zipfile.ZipInfo(path), files[path], zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        found = int(archive.comment.removeprefix(_COMMENT))
        if found > FORMAT:
            raise NewerFormat(f"This bundle has format {found}; this release reads up to {FORMAT}. Upgrade Tidewheel.")
        return {path: archive.read(path) for path in archive.namelist()}
