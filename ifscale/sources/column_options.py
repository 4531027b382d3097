"""Applies the options for columns to any source, with the conversions of the text readers."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from ifscale.errors import Problems, SpecError
from ifscale.phrases import quoted, suggestion
from ifscale.sources.base import TEXT_TYPES, Layer, Scan, Source
from ifscale.sources.text.cells import STORED_NUMBER, CellBuffer, CodedCells
from ifscale.sources.text.conversion import Conversion, recoded
from ifscale.sources.text.inference import Inference
from ifscale.sources.text.notation import Notation, Notations
from ifscale.sources.text.survey import Survey
from ifscale.sources.text.vectors import parse_vectors
from ifscale.spec.model import Reading
from ifscale.spec.values import Scalar

Step = Callable[[pl.Series], pl.Series]

READ_AS_POPULATION = "Read the text of {} as the population's was (--against)."

_FEW = 32  # cells, which Python cleans sooner than Polars can start a query
_FORMATS_OF_KEY = {
    "encoding": ("csv", "jsonl"),
    "delimiter": ("csv",),
    "sheet": ("xlsx",),
    "header_row": ("csv", "xlsx"),
    "footer_rows": ("csv", "xlsx"),
}
_TYPE_KEYS = ("text_columns", "number_columns", "date_columns")
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


class ConvertedSource(Layer):
    def __init__(self, source: Source, reading: Reading) -> None:
        super().__init__(source)
        self._reading, self._parsed = reading, set(source.parsed)
        self._known: Notations = {}
        self._settled: list[Inference] = []  # on all rows, so that every window is read alike

    def read_as(self, notations: Notations) -> None:
        super().read_as(notations)
        self._known, self._settled = notations, []

    def scan(self, columns: Sequence[str]) -> Scan:
        problems = Problems()
        warnings = list(self._check_names(problems))
        with problems:
            scan = self._source.scan(columns)
        problems.raise_any()
        typed = (name for name, known in self._known.items() if known.kind)
        # A stored Categorical or Enum says that its values are categories.
        texts = [name for name, dtype in scan.schema.items() if dtype == pl.String]
        untyped = self._parsed.union(() if self._reading.is_literal else texts)
        untyped = untyped.difference(self._reading.text_columns, typed)
        warnings[:0] = self._idle_options(has_text=bool(texts))
        scan = replace(scan, warnings=[*scan.warnings, *warnings], untyped=untyped)
        intervals = {name: _interval_text for name, t in scan.schema.items() if _is_interval(t)}
        scan = mapped(scan, intervals)
        stored = {name: dtype for name, dtype in scan.schema.items() if name not in self._parsed}
        if inferred := [name for name, dtype in stored.items() if self._is_inferred(name, dtype)]:
            if self.stated_rows() is None:
                scan = _inferred(scan, inferred, self._reading, self._known)
            else:
                scan = self._as_settled(scan, inferred)
        cleaned = {
            name: partial(_cleaned, known)
            for name, known in self._known.items()
            if known.parsed and name not in inferred and isinstance(stored.get(name), TEXT_TYPES)
        }
        scan = mapped(scan, cleaned)
        if alike := [name for name in self._known if name in cleaned or name in scan.notations]:
            scan = replace(scan, guesses=[*scan.guesses, READ_AS_POPULATION.format(quoted(alike))])
        if steps := dict(self._missing_steps(scan.schema)):
            markers = dict.fromkeys(
                marker for name in steps for marker in self._reading.markers(name)
            )
            note = f"Looked for {quoted(markers)} among the values of {quoted(steps)} (--missing)."
            scan = mapped(replace(scan, guesses=[*scan.guesses, note]), steps)
        texts = [name for name in self._reading.text_columns if _is_flat(stored.get(name))]
        if made := [name for name in texts if not isinstance(stored[name], TEXT_TYPES)]:
            note = f"Read {quoted(made)} as text (--text-columns)."
            scan = replace(scan, guesses=[*scan.guesses, note])
        scan.warnings.extend(self._misfits(scan.schema))
        return mapped(scan, dict.fromkeys(texts, _as_text))

    def _as_settled(self, scan: Scan, names: Sequence[str]) -> Scan:
        """For a source that can be read twice, and in parts."""
        done = {name for inference in self._settled for name in inference.conversions}
        if new := [name for name in names if name not in done]:
            surveys = [Survey(name, self._reading, self._known.get(name)) for name in new]
            for batch in filter(len, self._source.scan(new).batches):
                for survey, column in zip(surveys, batch, strict=True):
                    survey.take(_as_cells(_flattened(column)), "the input")
            self._settled.append(_inference(surveys, self._reading))
        for inference in self._settled:
            if own := inference.conversions.keys() & set(names):
                recode = self._reading.recode or {}
                steps = {
                    n: partial(_converted, inference.conversions[n], recode.get(n)) for n in own
                }
                scan = _noting(mapped(scan, steps), inference)
        return scan

    def _check_names(self, problems: Problems) -> Iterator[str]:
        """Yields the mistakes that version 0.1.0 let pass, which stay warnings."""
        named = self._reading.columns_by_key
        mistakes = [
            ({key}, f"{key} names no column {name!r}. {suggestion(name, self.columns)}")
            for key, names in named.items()
            for name in names
            if name not in self.columns and name not in self._known
        ]
        for at, type_key in enumerate(_TYPE_KEYS):
            for other in _TYPE_KEYS[at + 1 :]:
                if both := [name for name in named[type_key] if name in named[other]]:
                    text = f"{type_key} and {other} both name {quoted(both)}. Keep one."
                    mistakes.append(({type_key, other}, text))
        for keys, mistake in mistakes:
            if keys <= {"text_columns", "number_columns"} and not self._parsed:
                yield mistake
            else:
                problems.add(SpecError(mistake))

    def _idle_options(self, *, has_text: bool) -> Iterator[str]:
        reading, kind = self._reading, self._source.file_format
        idle = [key for key, kinds in _FORMATS_OF_KEY.items() if kind not in kinds]
        idle += [] if kind else ["input_format"]
        if not (self._parsed or has_text or reading.recode or self._known):
            idle += [] if reading.number_columns else ["decimal"]
            idle += [] if reading.date_columns else ["date_order", "earliest_year"]
        for key in idle:
            if getattr(reading, key) is not None:
                yield f"{key} has no effect on {f'{kind} input' if kind else 'this input'}."

    def _misfits(self, schema: pl.Schema) -> Iterator[str]:
        for key, names in self._reading.columns_by_key.items():
            for name in filter(schema.__contains__, names):
                dtype = schema[name]
                fits = {"number_columns": dtype.is_numeric(), "date_columns": dtype.is_temporal()}
                if not fits.get(key, _is_flat(dtype)):
                    yield f"{key} has no effect on {name!r}, which holds {dtype}."

    def _is_inferred(self, name: str, dtype: pl.DataType) -> bool:
        named = self._reading.columns_by_key
        if name in named["recode"]:
            return _is_flat(dtype)
        if not isinstance(dtype, TEXT_TYPES):
            return False
        known = self._known.get(name, Notation())
        is_typed = known.kind != "text" and bool(known.kind or known.parsed)
        return is_typed or name in named["number_columns"] + named["date_columns"]

    def _missing_steps(self, schema: pl.Schema) -> Iterator[tuple[str, Step]]:
        for name, dtype in schema.items():
            if not self._reading.markers(name):
                continue
            markers = pl.Series(self._reading.markers(name), dtype=pl.String)
            if name in self._parsed:  # there 1.000 may be a thousand, and 01 is not 1
                markers = markers.filter(~markers.str.contains(r"^0[0-9]|\.[0-9]{3}$"))
            if dtype.is_numeric():
                if len(numbers := _held_by(dtype, markers)):
                    yield name, partial(_without_values, numbers)
            elif len(markers) and name not in self._parsed and _is_flat(dtype):
                yield name, partial(_without_texts, markers)


class MappedSource(Layer):
    """Converts text by steps that were settled on all rows, so any span of them can be read."""

    def __init__(self, source: Source, steps: Mapping[str, Step]) -> None:
        super().__init__(source)
        self._steps = {name: partial(_by_distinct, step) for name, step in steps.items()}

    def scan(self, columns: Sequence[str]) -> Scan:
        return mapped(self._source.scan(columns), self._steps)


def _by_distinct(step: Step, column: pl.Series) -> pl.Series:
    coded = CodedCells.of(column.cast(pl.String))
    return coded.spread(step(coded.values))


def with_vectors(scan: Scan, names: Collection[str]) -> Scan:
    """With lists of numbers in place of the text of these columns."""
    texts = [name for name in names if isinstance(scan.schema.get(name), TEXT_TYPES)]
    return mapped(scan, {name: partial(parse_vectors, name) for name in texts})


def _is_flat(dtype: pl.DataType | None) -> bool:
    """Whether its values can be written as text."""
    if dtype is None or isinstance(dtype, pl.Duration):
        return False
    return isinstance(dtype, (*TEXT_TYPES, pl.Boolean)) or dtype.is_numeric() or dtype.is_temporal()


def _held_by(dtype: pl.DataType, markers: pl.Series) -> pl.Series:
    """The markers that are numbers of this type. They match by value: -7 is -7.0."""
    numbers = markers.str.replace(r"\.0+$", "").cast(dtype, strict=False)
    if not dtype.is_float():  # a decimal would round them
        exact = markers.cast(pl.Float64, strict=False)
        numbers = numbers.filter(numbers.cast(pl.String).cast(pl.Float64) == exact)
    return numbers.drop_nulls()


def _without_values(values: pl.Series, column: pl.Series) -> pl.Series:
    return pl.select(pl.when(~column.is_in(values.implode())).then(column)).to_series()


def _without_texts(markers: pl.Series, column: pl.Series) -> pl.Series:
    is_marker = column.cast(pl.String).str.strip_chars().is_in(markers.implode())
    return pl.select(pl.when(~is_marker).then(column)).to_series()


def _cleaned(known: Notation, column: pl.Series) -> pl.Series:
    if len(column) > _FEW:
        return Conversion(pl.String(), known.missing, not known.padded).apply(
            column.cast(pl.String)
        )
    cells = (cell if known.padded or cell is None else cell.strip() for cell in column.to_list())
    return pl.Series(
        [None if cell in ("", *known.missing) else cell for cell in cells], dtype=pl.String
    )


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def _as_cells(column: pl.Series) -> pl.Series:
    text = _as_text(column.alias(""))
    if column.dtype.is_numeric() and not column.dtype.is_integer():
        return STORED_NUMBER + text
    return text


def _is_interval(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.interval"


def _interval_text(column: pl.Series) -> pl.Series:
    assert isinstance(column.dtype, pl.BaseExtension)
    brackets = _BRACKETS[json.loads(column.dtype.ext_metadata() or "")["closed"]]
    left, right = (end.cast(pl.String) for end in column.ext.storage().struct.unnest())
    return brackets[0] + left + ", " + right + brackets[1]


def mapped(scan: Scan, steps: Mapping[str, Step]) -> Scan:
    def convert(batch: pl.DataFrame) -> pl.DataFrame:
        # Without their names, which Polars would take for patterns.
        return pl.DataFrame(
            {
                column.name: steps[column.name](column.alias(""))
                if column.name in steps
                else column
                for column in batch
            }
        )

    if not steps:
        return scan
    schema = convert(pl.DataFrame(schema=scan.schema)).schema
    return replace(scan, schema=schema, batches=map(convert, scan.batches))


def _inferred(scan: Scan, names: Sequence[str], reading: Reading, known: Notations) -> Scan:
    """These columns typed as a CSV's are, which takes all their rows. The others wait with them."""
    if any(dtype.is_object() for dtype in scan.schema.values()):
        return scan  # it cannot wait, and is about to be refused
    surveys = {name: Survey(name, reading, known.get(name)) for name in names}
    buffer, rows = CellBuffer(), 0
    for batch in filter(len, scan.batches):
        rows += batch.height
        waiting = [
            surveys[column.name].take(_as_cells(column), "the input")
            if column.name in surveys
            else CodedCells(column, None)
            for column in batch
        ]
        buffer.write(0, waiting)
    inference = _inference(list(surveys.values()), reading)
    found = inference.conversions

    def batches() -> Iterator[pl.DataFrame]:
        for _, columns in buffer.read():
            yield pl.DataFrame(
                {
                    name: column.spread(found[name].apply(column.values))
                    if name in found
                    else column.values
                    for name, column in zip(scan.schema, columns, strict=True)
                }
            )

    schema = pl.Schema({**scan.schema, **{name: step.dtype for name, step in found.items()}})
    return _noting(replace(scan, schema=schema, batches=batches(), rows=rows), inference)


def _inference(surveys: list[Survey], reading: Reading) -> Inference:
    for survey in surveys:
        survey.finish_file()
    return Inference(surveys, reading, favours_point=True)


def _noting(scan: Scan, inference: Inference) -> Scan:
    guesses, warnings = scan.guesses + inference.guesses, scan.warnings + inference.warnings
    notations = {**scan.notations, **inference.notations}
    return replace(scan, guesses=guesses, warnings=warnings, notations=notations)


def _converted(
    conversion: Conversion, new_values: Mapping[str, Scalar] | None, column: pl.Series
) -> pl.Series:
    def step(cells: pl.Series) -> pl.Series:
        recoded_cells = recoded(cells, new_values).fill_null(cells) if new_values else cells
        return conversion.apply(recoded_cells)

    return _by_distinct(step, _as_cells(column))


def _flattened(column: pl.Series) -> pl.Series:
    return _interval_text(column) if _is_interval(column.dtype) else column
