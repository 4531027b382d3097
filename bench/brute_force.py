"""A float64 NumPy scan that scores chosen rows of a table too large for exact fractions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

TOLERANCE = 1e-12
SCORES = ("consistency", "consistency_min", "consistency_max", "kth_distance")
_BLOCK = 1 << 15  # rows at a time, which stay in the CPU's cache
COUNTS = ("neighbours", "tied")


class _Number(NamedTuple):
    values: NDArray[np.float64]  # NaN where missing
    range: float
    weight: float


def _codes(column: pl.Series) -> NDArray[np.unsignedinteger[Any]]:
    """Equal codes for equal values, and one code for null and NaN."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype == pl.Categorical and not column.has_nulls():  # coded already, and maybe huge
        codes = column.to_physical().to_numpy()
    else:
        codes = column.rank("dense").fill_null(0).to_numpy()
    return codes.astype(np.min_scalar_type(codes.max()))


def _number(column: pl.Series, bounds: Sequence[float] | None, weight: float) -> _Number:
    if not column.dtype.is_float():
        # Take the offset away while the values are still exact integers.
        whole = column.to_physical().cast(pl.Int128)
        column = whole - whole.to_frame().min().to_series()
    values = column.cast(pl.Float64).to_numpy()
    missing = np.isnan(values)
    spread = np.ptp(values[~missing]) if not missing.all() else 0.0
    span = bounds[1] - bounds[0] if bounds else float(spread)
    return _Number(values, span or 1.0, weight)


class BruteForce:
    """Measures a row against every other. `ranges` is for integer and float columns only."""

    def __init__(
        self,
        table: pl.DataFrame,
        features: Sequence[str],
        *,
        distance: str = "gower",
        weights: Mapping[str, float] | None = None,
        ranges: Mapping[str, Sequence[float]] | None = None,
        match: Sequence[str] = (),
    ) -> None:
        self._height = table.height
        self._matched = [_codes(table[name]) for name in match]
        self._numbers: list[_Number] = []
        self._categories: dict[float, list[NDArray[np.unsignedinteger[Any]]]] = {}
        for name in features:
            column, weight = table[name], float((weights or {}).get(name, 1))
            if distance == "gower" and (column.dtype.is_numeric() or column.dtype.is_temporal()):
                self._numbers.append(_number(column, (ranges or {}).get(name), weight))
            else:
                self._categories.setdefault(weight, []).append(_codes(column))

    def distances(self, row: int) -> NDArray[np.float64]:
        """The distance to every row; infinite to itself and to those it does not match."""
        total = np.zeros(self._height)
        for start in range(0, self._height, _BLOCK):
            block = slice(start, start + _BLOCK)
            self._add_terms(row, block, total[block])
        total[row] = np.inf
        return total

    def _add_terms(self, row: int, block: slice, total: NDArray[np.float64]) -> None:
        term = np.empty(len(total))
        for weight, columns in self._categories.items():
            different = np.zeros(len(total), np.uint16)
            for codes in columns:
                different += codes[block] != codes[row]
            total += np.multiply(different, weight, out=term)
        for number in self._numbers:
            if np.isnan(number.values[row]):
                term[:] = number.weight * ~np.isnan(number.values[block])
            else:
                np.abs(np.subtract(number.values[block], number.values[row], out=term), out=term)
                term *= number.weight / number.range
                np.fmin(term, number.weight, out=term)  # which also makes a missing value whole
            total += term
        for codes in self._matched:
            total[codes[block] != codes[row]] = np.inf

    def score(
        self, rows: Iterable[int], positive: NDArray[np.bool_], *, k: int, ties: str = "share"
    ) -> pl.DataFrame:
        """The given rows' scores, in columns named as in an audit's per-row output."""
        schema = {"row": pl.Int64} | dict.fromkeys(COUNTS, pl.Int64)
        return pl.DataFrame(
            [self._score_row(int(row), positive, k, ties) for row in rows],
            schema=schema | dict.fromkeys(SCORES, pl.Float64),
        )

    def _score_row(
        self, row: int, positive: NDArray[np.bool_], k: int, ties: str
    ) -> dict[str, float]:
        distances = self.distances(row)
        k = min(k, int(np.count_nonzero(np.isfinite(distances))))
        if k == 0:
            return {"row": row, "neighbours": 0, "tied": 0}
        radius = float(np.partition(distances, k - 1)[k - 1])
        eps = TOLERANCE * max(1.0, radius)
        near = np.flatnonzero(distances <= radius + eps)
        agrees = positive[near] == positive[row]
        is_closer = distances[near] < radius - eps
        closer, tied = agrees[is_closer], agrees[~is_closer]

        places, sure, agreeing = k - len(closer), int(closer.sum()), int(tied.sum())
        filled = places * agreeing / len(tied) if ties == "share" else int(tied[:places].sum())
        return {
            "row": row,
            "neighbours": k,
            "tied": len(tied),
            "consistency": (sure + filled) / k,
            "consistency_min": (sure + max(0, places - (len(tied) - agreeing))) / k,
            "consistency_max": (sure + min(places, agreeing)) / k,
            "kth_distance": radius,
        }


def disagreements(audited: pl.DataFrame, expected: pl.DataFrame) -> pl.DataFrame:
    """The expected rows that an audit lacks or scores otherwise, with its values beside them."""
    found = audited.select(pl.col("row", *COUNTS).cast(pl.Int64).fill_null(0), *SCORES)

    def differs(name: str) -> pl.Expr:
        wanted, got = pl.col(name), pl.col(f"{name}_audited")
        apart = (wanted - got).abs() > TOLERANCE * wanted.abs().clip(lower_bound=1)
        return (wanted.is_null() != got.is_null()) | apart.fill_null(False)

    both = expected.join(found, on="row", how="left", suffix="_audited")
    return both.filter(pl.any_horizontal(differs(name) for name in (*COUNTS, *SCORES)))
