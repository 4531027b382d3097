"""Time the explorer's pages, and set its memory beside the audit's.

    python -m bench.explore lending-1M lending-10M

Each time is the median of five requests for other things, once the input is loaded. Memory is the
peak of RssAnon, which leaves out mapped files, and then of all that is resident.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from bench.measure import audit_command, workload
from bench.speed import WARM_UP_ROWS, case_parser, table_of

_OPENER = build_opener(ProxyHandler({}))


class Watched(subprocess.Popen[str]):
    def __init__(self, command: Iterable[str | Path]) -> None:
        super().__init__([*command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self.peaks = {"RssAnon": 0, "VmRSS": 0}
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while self.poll() is None:
            for name, size in re.findall(r"(RssAnon|VmRSS):\s*(\d+)", self._status()):
                self.peaks[name] = max(self.peaks[name], int(size))
            time.sleep(0.02)

    def _status(self) -> str:
        try:
            return Path(f"/proc/{self.pid}/status").read_text()
        except OSError:
            return ""

    def memory(self) -> str:
        return " and ".join(f"{size / 1024:,.0f} MiB" for size in self.peaks.values())


def seconds(address: str, form: bytes | None = None) -> float:
    """Until the page has nothing left to wait for."""
    started = time.perf_counter()
    while True:
        with _OPENER.open(address, form) as response:
            page, address, form = response.read().decode(), response.url, None
        if 'role="alert"' in page:
            raise SystemExit(f"{address} shows an error")
        if 'id="job"' not in page:
            return time.perf_counter() - started
        time.sleep(0.2)


def explore(table: Path, out: Path, *, is_timed: bool) -> None:
    with Watched(audit_command(table, out)) as audit:
        audit.communicate()
    with Watched([sys.executable, "-m", "ifscale", "explore", out, "--no-browser"]) as server:
        assert server.stdout
        root, turns = server.stdout.readline().strip(), range(1, 6 if is_timed else 2)
        try:
            times = {"loading": seconds(f"{root}people")}
            views = {
                "people": "people?column=x0&test=at+least&value=2{}&sort=x2",
                "person": "person?id={}777",
                "first figures": "similarity?weight.x0=0.{}",
            }
            for name, path in views.items():
                times[name] = statistics.median(seconds(root + path.format(n)) for n in turns)
            times["exact figures"] = seconds(f"{root}similarity/exact?weight.x0=0.1", b"")
        finally:
            server.terminate()
    if is_timed:
        print(table.stem, *(f"{name} {own:.2f} s" for name, own in times.items()), sep=", ")
        print(f"  memory {server.memory()}; the audit's {audit.memory()}", flush=True)


def main() -> None:
    args = case_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small = workload(args.tables, "lending", WARM_UP_ROWS)
        explore(small, Path(folder, "small"), is_timed=False)  # compiles
        for case in args.cases:
            explore(table_of(case, args), Path(folder, str(case)), is_timed=True)


if __name__ == "__main__":
    main()
