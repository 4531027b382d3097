"""What it costs merely to look at every row: the yardstick for an audit's time and memory.

    python -m bench.floor TABLE.parquet FEATURE...

It imports nothing but Polars, since the whole process is measured.
"""

import sys

import polars as pl

if __name__ == "__main__":
    path, *features = sys.argv[1:]
    pl.scan_parquet(path).group_by(features).agg(pl.col("decision").sum()).collect()
