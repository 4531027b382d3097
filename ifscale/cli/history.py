"""`ifscale history`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from ifscale.cli.options import debug_option
from ifscale.cli.terminal import say, show_table
from ifscale.errors import OutputError


@click.command()
@click.argument("places", metavar="RESULTS...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
@click.option("--report", metavar="FILE", help="Also write the chart, as one HTML file.")
@debug_option
def history(places: tuple[str, ...], as_json: bool, report: str | None) -> None:
    """Show each metric over time.

    RESULTS are result folders, folders of them, the same on an object store, or a sink's URI.
    """
    from ifscale.results.history import history_records, history_warnings
    from ifscale.results.past_runs import find_runs
    from ifscale.results.summary import to_json

    runs = find_runs(places)
    records, warnings = history_records(runs), history_warnings(runs)
    if report:
        _write_chart(records, Path(report))
    if as_json:
        click.echo(to_json({"history": records, "warnings": warnings}), nl=False)
        return
    _show(records)
    for warning in warnings:
        say(f"Warning: {warning}", style="yellow")
    if report:
        say(f"Wrote {report}")


def _show(records: Sequence[Mapping[str, Any]]) -> None:
    from ifscale.results.history import CASE
    from ifscale.results.summary import MEASURES
    from ifscale.results.wording import number

    words, numbers = ("run_id", "created", *CASE[:2]), ("k", "rows", *MEASURES)
    rows = [
        [*(record[key] for key in words), *(number(record[key]) for key in numbers)]
        for record in sorted(records, key=lambda record: [record[key] for key in CASE])
    ]
    show_table(["run", "created", "decision", "similarity", *numbers], rows, len(words))


def _write_chart(records: list[dict[str, Any]], file: Path) -> None:
    from ifscale.report.history import render_history

    page = render_history(records)
    try:
        file.write_text(page, encoding="utf-8")
    except OSError as error:
        raise OutputError(
            f"Cannot write {file}: {error.strerror}. Choose another file for --report."
        ) from error
