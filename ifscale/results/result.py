"""The result of an audit, in memory or in a folder."""

import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import polars as pl

from ifscale.errors import OutputError
from ifscale.results import rows
from ifscale.results.folder import finish_interrupted, staged
from ifscale.results.summary import FORMAT, SUMMARY, Summary, read_summary, records_frame

Content = pl.DataFrame | Path


class Result:
    """What `audit` and `load` return."""

    def __init__(self, summary: Summary, files: Mapping[str, Content]) -> None:
        self.summary = summary
        """The content of summary.json."""
        self._files = files

    @property
    def metrics(self) -> pl.DataFrame:
        """A row for each decision column, similarity and k."""
        return records_frame(self.summary, "metrics")

    @property
    def robustness(self) -> pl.DataFrame:
        """A row for each decision column, pair of similarities and k."""
        return records_frame(self.summary, "robustness")

    @property
    def groups(self) -> pl.DataFrame:
        """The metrics within each group."""
        return records_frame(self.summary, "groups")

    @property
    def warnings(self) -> list[str]:
        return list(self.summary["warnings"])

    @property
    def rows(self) -> pl.LazyFrame:
        """A record for each row, decision column, similarity and k."""
        parts = [part for name, part in self._files.items() if name.startswith(f"{rows.FOLDER}/")]
        if not parts:
            raise OutputError("This audit kept no rows. Run it with rows='all' or rows='flagged'.")
        return pl.concat(
            pl.scan_parquet(part, glob=False, hive_partitioning=False)
            if isinstance(part, Path)
            else part.lazy()
            for part in parts
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a folder that is new, empty or holds an earlier audit."""
        with staged(path) as staging:
            for name, content in self._files.items():
                staging.write(name, partial(_write, content))
            staging.commit({**self.summary, "files": [SUMMARY, *self._files]})

    def __repr__(self) -> str:
        shown = self.metrics.select("decision_column", "similarity", "k", "consistency", "licc")
        return f"ifscale result for {self.summary['rows']:,} rows\n{shown}"


def _write(content: Content, path: Path) -> None:
    if isinstance(content, Path):
        shutil.copyfile(content, path)
    else:
        rows.write_part(content, path)


def load(path: str | os.PathLike[str]) -> Result:
    """Open a result folder."""
    folder = Path(path).absolute()
    if folder.name == SUMMARY and folder.is_file():
        folder = folder.parent
    finish_interrupted(folder)
    summary = read_summary(folder / SUMMARY)
    if summary["format"] > FORMAT:
        raise OutputError(
            f"{folder} has format {summary['format']}, and this ifscale reads up to {FORMAT}. "
            "Upgrade ifscale."
        )
    files = {name: folder / name for name in summary["files"] if name != SUMMARY}
    if lost := [name for name, file in files.items() if not file.is_file()]:
        raise OutputError(
            f"{folder} lacks {len(lost)} of its files, such as {lost[0]}. "
            "Copy the whole folder, or run the audit again."
        )
    return Result(summary, files)
