"""Print ifscale's figures beside those of Waller, Rodrigues and Cocarascu (FAccT 2025).

    python -m bench.paper FOLDER

FOLDER holds published.csv and, for each table named in it, NAME.toml and its input. Ties go to
the first rows, which is nearest to the paper. The authors' models are not public, so figures
come close without being equal.
"""

import argparse
import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ifscale

TABLES = {
    "Table 3: consistency": ("consistency",),
    "Table 6: changes between similarities": ("sric", "prop_change", "max_change"),
    "Table 7: LICC": ("licc",),
    "Table 8: PCS and BCC": ("pcs", "bcc", "bcc_penalty"),
}
LINE = "{:<8}{:<13}{:>3}  {:<12}{:>8}{:>9}{:>12}  {}"


class Cell(NamedTuple):
    """A place in the paper's tables."""

    data: str
    metric: str
    k: int
    similarities: str


class Published(NamedTuple):
    value: float
    erratum: str


def read_published(path: Path) -> dict[Cell, Published]:
    published = {}
    with path.open(newline="") as file:
        for line in csv.DictReader(file):
            similarities = f"{line['a']} {line['b']}".strip()
            cell = Cell(line["data"], line["metric"], int(line["k"]), similarities)
            published[cell] = Published(float(line["published"]), line["erratum"])
    return published


def our_figures(folder: Path, data: str) -> dict[Cell, float]:
    summary = ifscale.audit(spec=folder / f"{data}.toml", ties="first").summary
    records: list[tuple[str, Mapping[str, Any]]]
    records = [(record["similarity"], record) for record in summary["metrics"]]
    records += [(f"{record['a']} {record['b']}", record) for record in summary["robustness"]]
    return {
        Cell(data, metric, record["k"], similarities): record[metric]
        for similarities, record in records
        for metrics in TABLES.values()
        for metric in metrics
        if metric in record
    }


def figure(metric: str, value: float, sign: str = "") -> str:
    return f"{value:{sign}.{0 if metric == 'licc' else 3}f}"


def print_table(
    metrics: Sequence[str], published: Mapping[Cell, Published], ours: Mapping[Cell, float]
) -> None:
    header = LINE.format("data", "metric", "k", "similarity", "paper", "ifscale", "difference", "")
    print(header.rstrip())
    for cell in sorted(cell for cell in published if cell.metric in metrics):
        value, erratum = published[cell]
        figures = [figure(cell.metric, each) for each in (value, ours[cell])]
        difference = figure(cell.metric, ours[cell] - value, "+z")
        note = f"erratum: {erratum}" if erratum else ""
        print(LINE.format(*cell, *figures, difference, note).rstrip())


def print_largest_differences(
    published: Mapping[Cell, Published], ours: Mapping[Cell, float]
) -> None:
    largest: dict[str, dict[str, float]] = {}
    for cell, (value, erratum) in published.items():
        if not erratum:
            so_far = largest.setdefault(cell.data, {})
            so_far[cell.metric] = max(so_far.get(cell.metric, 0), abs(ours[cell] - value))
    metrics = [metric for table in TABLES.values() for metric in table]
    print(f"{'data':<8}" + "".join(f"{metric:>13}" for metric in metrics))
    for data, differences in largest.items():
        print(f"{data:<8}" + "".join(f"{figure(m, differences[m]):>13}" for m in metrics))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.paper",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder
    if not (folder / "published.csv").is_file():
        parser.error(f"{folder} holds no published.csv")

    published = read_published(folder / "published.csv")
    ours: dict[Cell, float] = {}
    for data in sorted({cell.data for cell in published}):
        ours |= our_figures(folder, data)
    for title, metrics in TABLES.items():
        print(title)
        print_table(metrics, published, ours)
        print()
    print("Largest differences, errata aside")
    print_largest_differences(published, ours)


if __name__ == "__main__":
    main()
