"""The one home of Numba's options, and of the cache of compiled code."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# Without the runtime (_nrt) kernels cannot allocate, and skip the atomic reference counting
# that would otherwise dominate their inner loops. Callers pass in all scratch space.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    folder = cache_folder()
    if folder is not None:
        config: Any = numba.config
        previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            config.CACHE_DIR = previous
    return cast(F, dispatcher)


def inlined(function: F) -> F:
    """Compile a hot helper into the kernels that call it."""
    return cast(F, numba.njit(**_INTERNAL, forceinline=True)(function))


def subroutine(function: F) -> F:
    """Compile a helper that only kernels call."""
    return cast(F, numba.njit(**_INTERNAL)(function))


@functools.cache
def cache_folder() -> Path | None:
    """The first usable cache folder, named for the sources that it was compiled from.

    Numba's own key misses an edit to a callee in another file.
    """
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        source = path.read_bytes()
        if b"numba" in source or b"runtime.jit" in source:
            digest.update(source)
    for root in _cache_roots():
        with suppress(OSError):
            folder = root / digest.hexdigest()[:16]
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def _cache_roots() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen) / "ifscale"
    with suppress(RuntimeError):  # a container's user may have no home
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        if base.parent.is_dir():
            yield base / "ifscale"
    if hasattr(os, "getuid"):
        with suppress(OSError):
            shared = Path(tempfile.gettempdir()) / f"ifscale-cache-{os.getuid()}"
            shared.mkdir(mode=0o700, exist_ok=True)
            status = shared.lstat()
            # The cache is executed, so nobody else may be able to write it.
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:
                yield shared


class _CompileListener(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce: Callable[[], None] | None = announce

    def on_start(self, event: object) -> None:
        announce, self._announce = self._announce, None
        if announce:
            announce()

    def on_end(self, event: object) -> None:
        """Only the start is of interest."""


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, if anything inside the block has to be compiled."""
    with event.install_listener("numba:compile", _CompileListener(announce)):
        yield
