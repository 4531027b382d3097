"""`ifscale history`."""

import click

from ifscale.cli.options import Command, debug_option
from ifscale.cli.terminal import say, say_warning, show_blocks


@click.command(cls=Command)
@click.argument("places", metavar="RESULTS...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
@click.option("--report", metavar="FILE", help="Also write the chart, as one HTML file.")
@debug_option
def history(places: tuple[str, ...], as_json: bool, report: str | None) -> None:
    """Show each metric over time.

    RESULTS are result folders, folders of them, the same on an object store, or a sink's URI.
    """
    from ifscale.render.history import runs_table
    from ifscale.results.history import CASE, history_records, history_warnings
    from ifscale.results.past_runs import find_runs
    from ifscale.results.targets import PAGE, Target
    from ifscale.summary.file import to_json
    from ifscale.summary.types import field

    chart = Target(PAGE, "--report", report) if report else None
    runs = find_runs(places)
    records, warnings = history_records(runs), history_warnings(runs)
    if chart:
        from ifscale.render.html import render_history

        chart.write(render_history(records).encode())
    if as_json:
        click.echo(to_json({"history": records, "warnings": warnings}), nl=False)
        return
    records.sort(key=lambda record: [field(record, key) for key in CASE])
    show_blocks([runs_table(records, len(records))])
    for warning in warnings:
        say_warning(warning)
    if report:
        say(f"Wrote {report}")
