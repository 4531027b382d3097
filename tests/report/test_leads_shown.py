"""Leads in the report, the notebook and the terminal."""

import copy
import html

import polars as pl
import pytest

import ifscale
from ifscale.cli.findings import show_findings
from ifscale.cli.terminal import console
from ifscale.report.notebook import render_notebook
from ifscale.report.page import render_report
from ifscale.sources.demo import branch_applications
from ifscale.summary import sentences
from tests.report.test_content import ROLES, text

HARSH = "<b>b07</b>"


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leads")
    table = branch_applications(4000).with_columns(pl.col("branch").replace("b07", HARSH))
    table.write_parquet(folder / "loans.parquet")
    settings = {"groups": ["sex"], "leads": True, "carry": ["branch"], "report": True}
    ifscale.audit(folder / "loans.parquet", **ROLES, **settings, out=folder / "out")
    return folder / "out"


@pytest.fixture
def printed(capsys):
    def run(summary, out):
        console.cache_clear()
        show_findings(summary, out, None)
        console.cache_clear()
        return capsys.readouterr().out

    return run


def test_a_report_without_cases_names_nobody(audit, tmp_path):
    result = ifscale.load(audit)
    result.summary["warnings"] += ["branch = Ann Lee has 9 leads", "'income' holds 'Ann Lee'."]
    page = html.unescape(result.report(no_cases=True))
    assert "branch = (unnamed 1) has" in page
    assert "'income' holds '…'." in page
    assert "b07" not in page
    assert "Ann Lee" not in page
    assert "b07" in result.report()

    table = branch_applications(600).with_columns(pl.format("Dr {}", "branch").alias("branch"))
    table = table.with_columns(table["sex"].cast(pl.String).scatter([0, 1, 2], "Dr bX"))
    table.write_parquet(file := tmp_path / "loans.parquet")
    named = {
        "groups": ["branch", "branch+sex", "sex"],
        "reference": "branch=Dr b01",
        "carry": "branch",
    }
    named |= {"where": "branch <> :who", "param": {"who": "Dr b02"}}
    named |= {"gate": [{"when": "licc > 0", "group": "branch=Dr b03"}]}
    ifscale.audit(file, **ROLES, **named, report=True, no_cases=True, out=tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "(unnamed 2)" in page
    assert "Dr b" not in page


def test_every_view_opens_with_the_headline_and_says_what_a_lead_is_not(audit, cli, printed):
    result = ifscale.load(audit)
    ((_, headline),) = sentences.headlines(result.summary)
    assert f"branch = {HARSH} has" in headline
    page, notebook = result.report(), result._repr_html_()
    terminal, explained = printed(result.summary, "my audit"), cli("explain", audit, "--worst", 1)
    assert text(page, "finding").startswith(f"Finding {headline}")
    assert html.unescape(notebook).startswith(f"<div>\n<p><strong>{headline}")
    assert terminal.split("\n\n")[1].startswith(headline)
    assert explained.stdout.startswith(headline)
    assert "%: a lead." in explained.stdout
    assert terminal.endswith("  ifscale review 'my audit' --out review.xlsx\n")
    for view in (page, notebook, terminal, explained.stdout):
        assert "makes false leads" in view
        assert "the model got" in view
    assert HARSH not in page + notebook


def test_the_report_has_the_figures_and_shows_leads_first(audit):
    result = ifscale.load(audit)
    page, first = result.report(), result.summary["concentrations"][0]
    assert f"branch {HARSH} {first['rows']} {first['leads']}" in text(page, "leads")
    for one in result.summary["groups"]:
        rates = f"{one['lead_rate_positive']:.2%} {one['lead_rate_negative']:.2%}"
        assert f"{one['value']} {one['rows']:,} {one['leads']} {rates}" in text(page, "leads")
    least = result.rows.sort("expected").collect()["id"][0]
    assert "Leads come first" in text(page, "cases")
    assert f"personal data. Id {least} " in text(page, "cases")


def test_a_review_is_offered_only_when_it_can_be_made(audit, printed):
    summary = copy.deepcopy(ifscale.load(audit).summary)
    assert "ifscale review" not in printed(summary, None)
    summary["spec"]["rows"] = "none"
    assert "ifscale review" not in printed(summary, "out") + render_report(summary, [])


def test_leads_without_flags_are_still_worst_cases(audit):
    summary = copy.deepcopy(ifscale.load(audit).summary)
    summary["metrics"][0] |= {"licc": 0, "explained_flags": None}
    assert "ifscale explain" in text(render_report(summary, []), "cases")
    summary["metrics"][0]["leads"], summary["concentrations"] = 0, []
    page = render_report(summary, [])
    assert "Nobody is flagged, and there are no leads." in text(page, "cases")
    assert 'id="leads"' not in page


def test_each_decision_of_a_sample_has_its_own_headline(printed):
    table = branch_applications(600).with_columns(coin=pl.col("application_id").hash() % 2 == 0)
    settings = {"decision": ["coin", "approved"], "id": "application_id", "leads": True}
    summary = ifscale.audit(table, **settings, mode="sample", sample_size=200).summary
    coin, approved = (one for _, one in sentences.headlines(summary))
    assert coin.startswith("coin: About ")
    assert coin.endswith(" flagged; no leads.")
    assert approved.startswith("approved: About ")
    assert "review out --decision approved" in printed(summary, "out")
    assert "That is poor" in render_notebook(summary)
    assert "with --carry" in text(render_report(summary, []), "leads")


def test_without_leads_one_line_offers_them(loan_audit, printed):
    assert printed(loan_audit.summary, None).count("lead") == 1
    assert "Audit with --leads" in text(loan_audit.report(), "finding")
    assert "leads=True" in loan_audit._repr_html_()
