"""What a race measured, as JSON and as a Markdown table."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class PeerResult:
    seconds: float  # build and search; a lower bound if unfinished
    build_seconds: float | None = None
    queries: int = 0  # searched, and found to agree with ifscale
    scaled: bool = False
    unfinished: str | None = None  # the reason


@dataclass(frozen=True)
class CaseResult:
    name: str
    table: str
    rows: int
    ifscale_seconds: float
    peers: dict[str, PeerResult]


@dataclass(frozen=True)
class Race:
    setting: str
    cases: list[CaseResult]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Race":
        saved = json.loads(path.read_text())
        for case in saved["cases"]:
            case["peers"] = {name: PeerResult(**peer) for name, peer in case["peers"].items()}
        return cls(saved["setting"], [CaseResult(**case) for case in saved["cases"]])


def figure(value: float) -> str:
    """Two digits, or three from 100 up: a sample supports no more."""
    if value >= 10:
        return f"{float(f'{value:.3g}'):,.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def peer_cell(peer: PeerResult) -> str:
    if peer.unfinished is None:
        return f"{'~' * peer.scaled}{figure(peer.seconds)} s"
    return f"> {peer.seconds:g} s ({peer.unfinished})" if peer.seconds else peer.unfinished


def speed_up_cell(case: CaseResult) -> str:
    finished = [peer for peer in case.peers.values() if peer.unfinished is None]
    if not finished:
        return "no peer finished"
    best = min(finished, key=lambda peer: peer.seconds)
    cell = f"{'~' * best.scaled}{figure(best.seconds / case.ifscale_seconds)} ×"
    bound = min(peer.seconds for peer in case.peers.values())
    if 0 < bound < best.seconds:  # a peer that was stopped might have won
        cell += f" (> {figure(bound / case.ifscale_seconds)} × over those stopped)"
    return cell


def markdown(race: Race) -> str:
    names = list(race.cases[0].peers)
    rows = [["Table", "Rows", "ifscale", *names, "Speed-up over the fastest peer"]]
    rows.append(["---"] + ["--:"] * (len(rows[0]) - 1))
    for case in race.cases:
        own = [case.table, f"{case.rows:,}", f"{case.ifscale_seconds:.2f} s"]
        rows.append([*own, *(peer_cell(case.peers[name]) for name in names), speed_up_cell(case)])
    checked = sum(peer.queries for case in race.cases for peer in case.peers.values())
    return "\n".join(
        [
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
            "~ The search is scaled up from a random sample of rows; the build is timed in full.",
            f"All {checked:,} k-th distances that the peers found agree with ifscale's.",
            race.setting,
        ]
    )
