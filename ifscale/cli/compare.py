"""`ifscale compare`."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import click

from ifscale.catalogue import Use, names_for
from ifscale.cli import options
from ifscale.cli.options import settings_from
from ifscale.cli.terminal import show, show_blocks, shown_progress


@options.settings(*options.OF_TABLES, "Modes", "Resources", but=["mode"])
@options.spec_options
@click.command(cls=options.Command)
@options.json_option
@options.debug_option
def compare(as_json: bool, quiet: bool, **flags: Any) -> None:
    """Audit INPUT exactly, approximately and by sample, and compare time and error."""
    spec, resources = settings_from(flags)
    from ifscale.api.compare import run_comparison
    from ifscale.summary.file import to_json

    with shown_progress(quiet=quiet) as progress:
        summary = run_comparison(None, spec, resources, progress).summary
    if as_json:
        click.echo(to_json(summary), nl=False)
    else:
        _show(summary)


def _show(summary: Mapping[str, Any]) -> None:
    from ifscale.render.blocks import Column, Table
    from ifscale.render.formats import number

    modes = summary["modes"]
    blank = [""] * len(modes)
    rows = [
        [f"{stage} (s)", *(f"{mode[key]:.1f}" for mode in modes)]
        for stage in ("compile", "build", "search", "total")
        for key in ["seconds" if stage == "total" else f"{stage}_seconds"]
    ]
    rows.append(["peak memory (MiB)", *(f"{mode['peak_memory'] / 2**20:,.0f}" for mode in modes)])
    rows.append(["rows scored", *(number(mode["rows_scored"]) for mode in modes)])
    for records in zip(*(mode["metrics"] for mode in modes), strict=True):
        rows.append(["", *blank])
        rows.append(["{decision_column}, {similarity}, k = {k}".format_map(records[0]), *blank])
        rows.append(["recall", *(number(record.get("recall", 1.0)) for record in records)])
        for name in names_for(Use.SCORER):
            rows.append([name, *(number(record[name], 4) for record in records)])
            rows.append(["  error", "", *(number(r["errors"][name], 4) for r in records[1:])])
        for label, key in (("flags missed", "missed_flags"), ("wrongly raised", "false_flags")):
            rows.append([label, "", *(number(record[key]) for record in records[1:])])
    names = ["", *(f"{mode['mode']} {mode['target_recall'] or ''}".strip() for mode in modes)]
    columns = [Column(name, itemgetter(at), numeric=at > 0) for at, name in enumerate(names)]
    show_blocks([Table(rows, columns)])
    show()
    show("Totals include reading and scoring, but not compiling.")
    if summary["reference"] == "sample":
        show(
            "Exact would pass the time budget. Its times are a forecast, and its metrics and all "
            f"errors come from an exact sample of {summary['reference_rows']:,} rows."
        )
    show(summary["recommendation"], style="bold")
