"""Saves an object in one file, from which its arrays are mapped back without a copy.

A snapshot is a pickle, so it is only ever read from a folder that its owner alone can write.
"""

import mmap
import pickle
import struct
import zlib
from pathlib import Path
from typing import Any

_FOOTER = struct.Struct("<QI")  # where the table of contents starts, and the checksum
_ALIGNMENT = 64


class DamagedSnapshotError(Exception):
    """The file is not as it was written."""


def save_snapshot(value: object, path: Path) -> None:
    buffers: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    places, checksum = [], 0
    with path.open("wb") as file:

        def write(data: bytes | memoryview) -> None:
            nonlocal checksum
            checksum = zlib.crc32(data, checksum)
            file.write(data)

        for buffer in buffers:
            write(bytes(-file.tell() % _ALIGNMENT))
            places.append(slice(file.tell(), file.tell() + buffer.raw().nbytes))
            write(buffer.raw())
        contents = file.tell()
        write(pickle.dumps((skeleton, places)))
        file.write(_FOOTER.pack(contents, checksum))


def load_snapshot(path: Path) -> Any:
    """The object, with read-only arrays."""
    if path.stat().st_size <= _FOOTER.size:
        raise DamagedSnapshotError(path)
    with path.open("rb") as file:
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    data, (contents, checksum) = whole[: -_FOOTER.size], _FOOTER.unpack(whole[-_FOOTER.size :])
    try:
        if zlib.crc32(data) != checksum:
            raise DamagedSnapshotError(path)
        skeleton, places = pickle.loads(data[contents:])
    except (pickle.UnpicklingError, EOFError, ValueError) as error:
        raise DamagedSnapshotError(path) from error
    return pickle.loads(skeleton, buffers=[data[place] for place in places])
