"""Runs an audit from start to finish."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import polars as pl

from ifscale.pipeline.modes.choosing import Run
from ifscale.pipeline.preparing import prepare
from ifscale.pipeline.scoring import Keep, score_all
from ifscale.pipeline.summarising import summarise
from ifscale.results.folder import Staging, staged
from ifscale.results.result import Content, Result
from ifscale.results.rows import write_part
from ifscale.results.summary import SUMMARY
from ifscale.runtime.jit import CompileWatch, cache_folder
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.sources.opening import open_source
from ifscale.spec.loading import SpecSource, load_settings
from ifscale.spec.model import Resources, Spec


def audit(data: object = None, *, spec: SpecSource | None = None, **settings: Any) -> Result:
    """Audit whether each row got the same decision as the rows most like it.

    `data` is a path, a list of paths, a Polars or pandas frame, or an Arrow stream. `spec` is a
    TOML file or a mapping. The keywords are the spec's keys, and replace its values.

        result = ifscale.audit("loans.parquet", decision="approved", id="loan_id", k=[5, 10])
    """
    frame, checked, resources = split_arguments(data, spec, settings)
    return run_audit(frame, checked, resources, Progress())


def split_arguments(
    data: object, spec: SpecSource | None, settings: dict[str, Any]
) -> tuple[object, Spec, Resources]:
    """Paths are a setting; a frame is not, and stands in for the spec's input."""
    if isinstance(data, str | os.PathLike | list | tuple):
        data, settings = None, {**settings, "input": data}
    elif data is not None:
        settings = {**settings, "input": ()}
    return data, *load_settings(spec, settings)


def run_audit(
    frame: object,
    spec: Spec,
    resources: Resources,
    progress: Progress,
    *,
    rows_in_memory: bool = True,
) -> Result:
    source = open_source(frame, spec)
    with ExitStack() as stack:
        out = resources.out
        staging = stack.enter_context(staged(out, source.paths)) if out else None
        workers = stack.enter_context(running(resources, progress))
        prepared = prepare(source, spec, workers, progress)
        answers, forecast = Run(prepared, workers, progress).answer()

        keep: Keep | None = None
        if spec.rows != "none" and (staging or rows_in_memory):
            keep = partial(_keep, staging)
        reduced, files = score_all(prepared, answers, keep, workers, progress)

        summary = summarise(prepared, answers, reduced)
        summary |= {"forecast": forecast, "threads": workers.threads, "timings": progress.timings()}
        if staging:
            summary["files"] = [SUMMARY, *files]
            staging.commit(summary)
    return Result(summary, files)


@contextmanager
def running(resources: Resources, progress: Progress) -> Iterator[Workers]:
    """Start the threads, and have any compiling announced and timed apart."""
    watch = CompileWatch(partial(_announce_compiling, progress))
    progress.compiling = lambda: watch.seconds
    with watch.installed(), Workers(resources.threads) as workers:
        yield workers


def _keep(staging: Staging | None, name: str, frame: pl.DataFrame) -> Content:
    if staging is None:
        return frame
    return staging.target / staging.write(name, partial(write_part, frame))


def _announce_compiling(progress: Progress) -> None:
    later = "Later runs reuse it" if cache_folder() else "Set NUMBA_CACHE_DIR to keep it"
    progress.note(f"Compiling the search for this machine, which can take a minute. {later}.")
