"""Sets up what a run works with: threads, a memory budget and a work folder."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ifscale.connections.stores import is_remote
from ifscale.errors import SpecError
from ifscale.runtime.code_cache import cache_folder
from ifscale.runtime.jit import CompileWatch
from ifscale.runtime.machine import available_memory
from ifscale.runtime.progress import Progress
from ifscale.runtime.storage import Storage
from ifscale.runtime.work_folder import WorkFolder
from ifscale.runtime.workers import Workers
from ifscale.spec.model import Resources

_SHARE_OF_FREE_MEMORY = 0.8


@dataclass(frozen=True)
class Facilities:
    workers: Workers
    work: WorkFolder | None


@contextmanager
def running(
    resources: Resources, progress: Progress, resident: float = math.inf
) -> Iterator[Facilities]:
    """Any compiling in the block is announced, and timed apart."""
    watch = CompileWatch(partial(_announce_compiling, progress))
    progress.compiling = lambda: watch.seconds
    with ExitStack() as stack:
        stack.enter_context(watch.installed())
        work = None
        if resources.work_dir and not is_remote(resources.work_dir):
            folder = Path(resources.work_dir).resolve()
            if resources.out and folder.is_relative_to(Path(resources.out).resolve()):
                raise SpecError("--work-dir is inside --out, which a rerun replaces. Part them.")
            work = stack.enter_context(WorkFolder(resources.work_dir).held())
        limit = resources.memory_limit or _SHARE_OF_FREE_MEMORY * available_memory()
        storage = Storage(limit, work.path if work else None, resident)
        yield Facilities(stack.enter_context(Workers(resources.threads, storage)), work)


def _announce_compiling(progress: Progress) -> None:
    later = "Later runs reuse it" if cache_folder() else "Set NUMBA_CACHE_DIR to keep it"
    progress.note(f"Compiling the search for this machine, which can take a minute. {later}.")
