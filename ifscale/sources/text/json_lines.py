"""JSON Lines: one object a line, whose keys are the columns."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.phrases import counted, listed, quoted
from ifscale.sources.text.cells import STORED_NUMBER, Occurrences
from ifscale.sources.text.decoding import TextFile
from ifscale.spec.model import Reading

_BLOCK_BYTES = 1 << 22  # Python's objects take many times the size of their text


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"it repeats {quoted(key for key in record if keys.count(key) > 1)}")
    return record


# Numbers stay as written, so that no digit is lost before the column has a type.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=STORED_NUMBER.__add__,
    parse_constant=lambda word: None if word == "NaN" else STORED_NUMBER + word,
    object_pairs_hook=_without_repeats,
)


class JsonLinesFile:
    favours_point = True

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.guesses: list[str] = []
        self._text = TextFile(path, reading.encoding)
        self.columns = self._keys()

    def _keys(self) -> list[str]:
        """This takes a pass over the file, since a key may first appear on the last line."""
        keys: dict[str, Any] = {}
        for records in self._records():
            for record in records.values():
                keys.update(record)
        return list(keys)

    def batches(self, columns: Sequence[str]) -> Iterator[list[pl.Series]]:
        nested = {name: Occurrences() for name in columns}
        for records in self._records():
            yield [self._cells(records, name, nested[name]) for name in columns]
        problems = Problems()
        for name, found in nested.items():
            if found:
                problems.add(
                    DataError(
                        f"The column {name!r} of {self.path} holds lists or objects in "
                        f"{counted(found.count, 'row')} ({listed(found.examples[:3])}). "
                        "Flatten it, or leave it out with --exclude."
                    )
                )
        problems.raise_any()
        self.guesses = self._text.guesses

    def _cells(
        self, records: dict[int, dict[str, Any]], name: str, nested: Occurrences
    ) -> pl.Series:
        cells = []
        for line, record in records.items():
            cell = record.get(name)
            if isinstance(cell, bool):
                cell = "true" if cell else "false"
            elif cell is not None and not isinstance(cell, str):
                nested.add(1, [f"line {line:,}"], self.path)
                cell = None
            cells.append(cell)
        try:
            return pl.Series(cells, dtype=pl.String)
        except UnicodeError as error:
            raise DataError(
                f"The column {name!r} of {self.path} holds half of a Unicode escape pair. "
                "Export the file again, or leave the column out with --exclude."
            ) from error

    def _records(self) -> Iterator[dict[int, dict[str, Any]]]:
        """The objects of each block, by line number."""
        number = 0
        with closing(self._text.blocks(_BLOCK_BYTES)) as blocks:
            for block in blocks:
                records = {}
                for line in block.decode().split("\n")[:-1]:
                    number += 1
                    if line := line.strip().lstrip("\ufeff"):
                        records[number] = self._parse(line, number)
                yield records

    def _parse(self, line: str, number: int) -> dict[str, Any]:
        try:
            record = _DECODER.decode(line)
            if isinstance(record, dict):
                return record
            reason = "it is another kind of value"
        except (ValueError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else str(error)
        fix = "Repair the line, or copy the file again if it is cut short."
        if line.startswith("[") or line == "{":
            fix = "Write one object a line; jq -c '.[]' does that to an array."
        raise DataError(
            f"Line {number:,} of {self.path} is not one JSON object ({reason}): "
            f"{line[:60]!r}. {fix}"
        )
