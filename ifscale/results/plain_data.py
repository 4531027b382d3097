"""One file of plain data, which is read back as one block that its arrays share.

Unlike a pickle it runs no code: it holds JSON, numbers, Arrow, and the names of listed classes.
"""

import dataclasses
import datetime as dt
import hashlib
import io
import json
import os
import struct
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xxhash

from ifscale.runtime.arrays import Array, frozen
from ifscale.runtime.storage import Storage

_FOOTER = struct.Struct("<QQ")  # where the JSON starts, and the checksum of all before the footer
_ALIGNMENT = 64


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def save_data(value: object, key: str, path: Path) -> None:
    """`load_data` gives the value back only for the same key."""
    digest = xxhash.xxh3_64()
    with path.open("wb") as file:

        def write(data: bytes | memoryview) -> list[int]:
            for piece in (bytes(-file.tell() % _ALIGNMENT), data):
                digest.update(piece)
                file.write(piece)
            return [file.tell() - len(data), file.tell()]

        def encoded(item: Any) -> Any:
            if isinstance(item, np.ndarray):
                kind = item.dtype.descr if item.dtype.names else item.dtype.str
                return {
                    "array": [kind, item.shape, write(frozen(item).reshape(-1).view(np.uint8).data)]
                }
            if isinstance(item, pl.Series):
                return {"series": write(item.alias("").to_frame("v").write_ipc(None).getvalue())}
            if isinstance(item, pl.DataType):
                return {"type": encoded(pl.Series(dtype=item))}
            if dataclasses.is_dataclass(item) or hasattr(item, "_fields"):
                names = getattr(item, "_fields", None) or [f.name for f in dataclasses.fields(item)]
                return {type(item).__name__: [encoded(getattr(item, name)) for name in names]}
            if isinstance(item, Mapping):
                return {"dict": {name: encoded(part) for name, part in item.items()}}
            if isinstance(item, list | tuple):
                return {type(item).__name__: list(map(encoded, item))}
            return _scalar(item)

        start, _ = write(json.dumps({"key": key, "value": encoded(value)}).encode())
        file.write(_FOOTER.pack(start, digest.intdigest()))


def _scalar(value: object) -> object:
    """Times and decimals become what a spec would have for them."""
    if isinstance(value, Fraction):
        return {"fraction": str(value)}
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal | dt.date | dt.time):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def load_data(path: Path, key: str, classes: Iterable[type], storage: Storage) -> Any:
    """None if it was saved under another key. Raises ValueError if it is not as it was written."""
    # A copy: a mapping of the file itself would change, or kill the process, if it were written.
    with path.open("rb") as file:
        block = storage.zeros(os.fstat(file.fileno()).st_size, np.uint8, sequential=True)
        whole = block[: file.readinto(block.data)].data.toreadonly()
    if len(whole) <= _FOOTER.size:
        raise ValueError("it is cut short")
    data, (start, expected) = whole[: -_FOOTER.size], _FOOTER.unpack(whole[-_FOOTER.size :])
    if xxhash.xxh3_64_intdigest(data) != expected:
        raise ValueError("its checksum is wrong")
    by_name = {kind.__name__: kind for kind in classes}

    def array(kind: Any, shape: list[int], place: list[int]) -> Array:
        dtype = np.dtype(kind if isinstance(kind, str) else list(map(tuple, kind)))
        return np.frombuffer(data[slice(*place)], dtype).reshape(shape)

    def decoded(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        ((kind, content),) = item.items()
        match kind:
            case "array":
                return array(*content)
            case "series":
                return pl.read_ipc(io.BytesIO(data[slice(*content)])).to_series().alias("")
            case "type":
                return decoded(content).dtype
            case "fraction":
                return Fraction(content)
            case "dict":
                return {name: decoded(part) for name, part in content.items()}
            case "list" | "tuple":
                return (list if kind == "list" else tuple)(map(decoded, content))
        return by_name[kind](*map(decoded, content))

    try:
        saved = json.loads(bytes(data[start:]))
        return decoded(saved["value"]) if saved["key"] == key else None
    except (KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise ValueError("it holds what no index does") from error
