"""Keeps compiled code on disk. Unlike Numba's cache, it may be read-only, or from another CPU."""

import functools
import hashlib
import os
import pickle
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps

# What each level of x86-64 asks of a CPU, the best first.
_V3 = {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_LEVELS = {
    "x86-64-v4": _V3 | {f"avx512{part}" for part in ("f", "bw", "cd", "dq", "vl")},
    "x86-64-v3": _V3,
}
_CHECKSUM_BYTES = 32


class CodeCache(NullCache):
    """For one function. `salt` stands for any code in it that `kernel_digest` does not cover."""

    takes_portable = True  # off while such code is made, so that each level gets its own

    def __init__(self, function: Any, salt: str = "") -> None:
        self._function, self._salt = function, salt

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if self._salt:
            target_context.refresh()
        else:  # ifscale's kernels load without first importing all that Numba could compile
            rtsys.initialize(target_context)
        triple, *own = target_context.codegen().magic_tuple()
        others = [(name, "") for name in portable_cpus() if self.takes_portable]
        for cpu in (own, *others):
            for folder in filter(None, (cache_folder(), warm_folder())):
                if code := _read_entry(folder / self._name(sig, (triple, *cpu))):
                    return CompileResult._rebuild(target_context, *pickle.loads(code))  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if (folder := cache_folder()) and not (cres.lifted or cres.library.has_dynamic_globals):
            file = folder / self._name(sig, cres.codegen.magic_tuple())
            partial = file.with_suffix(f".{os.urandom(8).hex()}")
            code = dumps(cres._reduce())  # type: ignore[no-untyped-call]
            with suppress(OSError):  # a full disk only costs the next run its time
                partial.write_bytes(_checksum(file, code) + code)
                partial.replace(file)

    def _name(self, sig: Any, target: tuple[str, ...]) -> str:
        function = self._function
        held = [cell.cell_contents for cell in function.__closure__ or ()]
        key = repr((str(sig), target, self._salt, function.__code__.co_firstlineno, held))
        digest = hashlib.sha256(key.encode()).hexdigest()[:24]
        return f"{function.__module__}.{function.__name__}-{digest}.bin"


def _checksum(file: Path, code: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + code).digest()


def _read_entry(file: Path) -> bytes | None:
    """None if it is missing or damaged. Damaged machine code would crash the process."""
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(file, code) else None


@functools.cache
def portable_cpus() -> list[str]:
    """LLVM's names for the families of CPUs whose code this one can run, the quickest first."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return ["generic"]
    features = {name for name, is_there in binding.get_host_cpu_features().items() if is_there}
    return [*(name for name, needed in _LEVELS.items() if needed <= features), "x86-64"]


def kernel_files() -> list[Path]:
    """Nothing can be compiled without naming Numba or the module `jit`."""
    return [
        path
        for path in sorted(Path(__file__).parent.parent.rglob("*.py"))
        if "neighbours" in path.parts[-3:-1] or re.search(rb"numba|\bjit\b", path.read_bytes())
    ]


@functools.cache
def kernel_digest() -> str:
    """Of the kernels' sources. Numba's own key misses an edit to a callee in another file."""
    digest = hashlib.sha256(f"{numba.__version__} {sys.implementation.cache_tag}".encode())
    for path in kernel_files():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def warm_root() -> Path:
    """What `warm-up` fills. By default it is part of the install, and as trusted as that."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or Path(sys.prefix, "share"))


def warm_folder() -> Path:
    return warm_root() / "ifscale" / kernel_digest()


@functools.cache
def cache_folder() -> Path | None:
    """Where new code is kept."""
    for root in _cache_roots():
        with suppress(OSError):
            folder = root / kernel_digest()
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
