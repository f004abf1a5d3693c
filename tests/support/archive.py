"""Writes to stdout the zip or the tar.gz whose entries are the JSON on stdin.

An entry is its text, a number of zero bytes, or {"link": TARGET}.
"""

import gzip
import io
import json
import sys
import tarfile
import zipfile

entries, out = json.load(sys.stdin), io.BytesIO()


def content(entry):
    return bytes(entry) if isinstance(entry, int) else entry.encode()


if sys.argv[1] == "zip":
    with zipfile.ZipFile(out, "w") as archive:
        for path, entry in entries.items():
            archive.writestr(zipfile.ZipInfo(path), content(entry), zipfile.ZIP_DEFLATED, 1)
else:
    with gzip.GzipFile("", "wb", 1, out, 0) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for path, entry in entries.items():
            info = tarfile.TarInfo(path)
            if isinstance(entry, dict):
                info.type, info.linkname, entry = tarfile.SYMTYPE, entry["link"], ""
            data = content(entry)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
sys.stdout.buffer.write(out.getvalue())
