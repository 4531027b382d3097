"""The per-row output: its columns, and its Parquet parts."""

import io
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from ifscale.metrics.scores import Scores, flagged
from ifscale.runtime.arrays import Array, Longs

FOLDER = "rows"


def row_records(
    *,
    positions: Longs,
    ids: pl.Series | None,
    groups: Mapping[str, pl.Series],
    decision: str,
    similarity: str,
    k: int,
    positive: Array,
    scores: Scores,
    delta: float,
    only_flagged: bool,
) -> pl.DataFrame:
    row, unscored = pl.Series("row", positions), scores.neighbours == 0
    is_flagged = pl.Series("flagged", flagged(scores.consistency, delta))
    some_unscored = bool(unscored.any())
    floats = {
        "consistency": scores.consistency,
        "consistency_min": scores.lowest,
        "consistency_max": scores.highest,
        "kth_distance": scores.radius,
    }
    columns = [
        row,
        (row if ids is None else ids).alias("id"),
        pl.repeat(decision, len(row), dtype=pl.String, eager=True).alias("decision_column"),
        pl.repeat(similarity, len(row), dtype=pl.String, eager=True).alias("similarity"),
        pl.repeat(k, len(row), dtype=pl.Int32, eager=True).alias("k"),
        pl.Series("positive", positive),
        *(pl.Series(name, values, nan_to_null=some_unscored) for name, values in floats.items()),
        pl.Series("neighbours", scores.neighbours),
        pl.Series("tied", scores.tied),
        is_flagged.set(pl.Series(unscored), None) if some_unscored else is_flagged,
        *(group.alias(f"group_{name}") for name, group in groups.items()),
    ]
    frame = pl.DataFrame(columns)
    return frame.filter(is_flagged) if only_flagged else frame


def without_bounds(frame: pl.DataFrame) -> pl.DataFrame:
    unknown = pl.lit(None, pl.Float64)
    return frame.with_columns(consistency_min=unknown, consistency_max=unknown)


def part_name(number: int, folder: str = FOLDER) -> str:
    return f"{folder}/part-{number:05}.parquet"


def write_part(frame: pl.DataFrame, path: Path) -> None:
    # Through memory, so that a full disk is a plain OSError.
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="snappy")
    path.write_bytes(buffer.getbuffer())
