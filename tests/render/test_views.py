"""What the terminal, the page and the notebook show."""

import copy
import html
import io
import re
import subprocess
import sys

import polars as pl
import pytest
from rich.console import Console
from scipy.stats import binomtest

import ifscale
from ifscale.render import sections, sentences
from ifscale.render.blocks import Help, Table
from ifscale.render.formats import metric, words
from ifscale.render.html import clip, render_history, render_notebook, render_report
from ifscale.render.terminal import print_result
from ifscale.results.cases import cases_frame
from ifscale.sources.demo import branch_applications
from ifscale.summary.findings import find

pytestmark = pytest.mark.usefixtures("blank_charts")

ROLES = {"decision": "approved", "id": "application_id"}
HARSH = "<b>b07</b>"
AUDIT = ["audit", "people.parquet", "--decision", "approved", "--id", "application_id", "--report"]
LIMIT = 2_000_000
# Escaping makes each of these characters five bytes.
HUGE = '"&' * 2_000


def text(page, section=None):
    part = f'<section id="{section}">.*?</section>' if section else "<main>.*</main>"
    markup = re.search(part, page, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def printed(summary, out=None, lines=None):
    console = Console(file=io.StringIO(), force_terminal=False)
    print_result(console, summary, out, None, lines)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leads")
    table = branch_applications(4000).with_columns(pl.col("branch").replace("b07", HARSH))
    table.write_parquet(folder / "loans.parquet")
    settings = {"groups": ["sex"], "leads": True, "carry": ["branch"], "report": True}
    ifscale.audit(folder / "loans.parquet", **ROLES, **settings, out=folder / "out")
    return folder / "out"


def test_flags_are_given_with_their_direction(loan_audit, loan_page):
    first, opening = loan_audit.summary["metrics"][0], text(loan_page, "flags")
    assert opening.startswith(f"Consistency {first['licc']} of 600 people")
    assert f"on {first['flag_rate_negative']:.1%} of those who got approved = false" in opening
    chance = first["chance_consistency"]
    assert f"{first['consistency']:.3f} consistency, against {chance:.3f}" in opening
    assert "no proof of discrimination" in opening
    assert "favourable" not in loan_page  # only the user calls a decision that


def test_one_function_shows_a_table_in_the_terminal_and_the_page(loan_audit, monkeypatch):
    def sizes(view):
        yield Help("How to read it.")
        columns = [words("Value", "value"), metric("rows"), metric("pcs", page_only=True)]
        yield Table([{"value": "<a>", "rows": 1200, "pcs": 0.5}] * 41, columns, "size")

    monkeypatch.setattr(sections, "SECTIONS", [sections.Section("sizes", "Sizes", sizes)])
    lines = printed(loan_audit.summary).splitlines()
    assert [*lines[:2], lines[3]] == ["Sizes:", "value   rows", "<a>    1,200"]
    assert lines[43:] == ["Left out here: 1 more size. See --json."]
    shown = text(render_report(loan_audit.summary, None), "sizes")
    assert shown.startswith("Sizes How to read it. Value People PCS <a> 1,200 0.500")
    assert shown.endswith("1 more size. See summary.json.")


def test_many_findings_fit_a_screen_and_none_is_dropped_in_silence(loan_audit):
    found = {"status": "found", "adjusted_gap": -0.2, "interval": [-0.3, -0.1], "p_value": 0}
    records = [loan_audit.summary["comparisons"][0] | found | {"value": f"v{n}"} for n in range(30)]
    summary = loan_audit.summary | {"comparisons": records}
    summary["findings"] = find(summary)
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=80)
    print_result(console, summary, None, None, 38)
    screen = console.file.getvalue()
    assert screen.count("\n") <= 38
    assert f"more findings: {30 - screen.count('FOUND')} found" in screen
    assert printed(summary).count("FOUND") == 30
    assert text(render_report(summary, None), "findings").count("-20.0, found") == 30


def test_the_report_says_what_was_left_out(loans):
    table = loans.with_columns(pl.when(pl.int_range(pl.len()) >= 7).then("approved"), copy="sex")
    result = ifscale.audit(table, **ROLES, groups=["sex"], exclude=["age"], drop_undecided=True)
    shown = text(result.report(), "coverage")
    for line in ("7 rows No decision", "1 column: age Excluded", "1 column: copy It restates"):
        assert line in shown


def test_small_groups_show_only_their_size(loan_audit, loan_page):
    small = loan_audit.groups.filter(pl.col("rows") < 30, similarity="gower")
    assert len(small)
    groups = text(loan_page, "groups")
    for value, rows in small.select("value", "rows").rows():
        assert f"{value} too small to show {rows} - - - - - -" in groups


def test_a_sample_shows_its_intervals(loans):
    result = ifscale.audit(loans, **ROLES, groups=["sex"], mode="sample", sample_size=200)
    page = result.report()
    low, high = result.summary["metrics"][0]["intervals"]["consistency"]
    assert f"{low:.3f} to {high:.3f}" in text(page, "scores")
    assert "A random sample of 200 people" in text(page, "flags")


def test_an_approximate_search_claims_no_tie_bounds(loan_audit):
    unknown = dict.fromkeys(["licc_expected", "consistency_bounds", "licc_bounds"])
    metrics = [record | unknown for record in loan_audit.summary["metrics"]]
    changed = {"mode": "approx", "sample_size": 100, "metrics": metrics}
    page = render_report(loan_audit.summary | changed, None)
    assert "gives no tie bounds" in text(page, "ties")
    assert "These are estimates" in text(page, "flags")


def test_nobody_scored(loans):
    alone = loans.with_row_index("block")
    similarities = ["gower", "hamming"]
    page = ifscale.audit(
        alone, **ROLES, match=["block"], groups=["sex"], similarity=similarities, report=True
    ).report()
    assert "nobody is scored" in text(page, "flags")
    assert "<svg" not in page
    assert not re.search(r"\b(None|nan)\b", text(page))


def test_failed_gates_come_first(loan_audit):
    gates = [{"when": "pcs < 0.1", "verdict": "pass"}, {"when": "licc > 1", "verdict": "fail"}]
    rest = {"severity": "fail", "reason": "", "value": 1, "against": None, "group": None}
    gates = [loan_audit.summary["metrics"][0] | rest | gate for gate in gates]
    page = render_report(loan_audit.summary | {"gates": gates}, None)
    assert re.search("licc > 1 .* fail .* pcs < 0.1 .* pass", text(page, "gates"))
    assert "1 passed, 0 warned, 1 failed" in text(page, "findings")


def test_history_charts_each_metric_and_lists_the_newest_first(loan_audit):
    lead = loan_audit.summary["metrics"][0]
    runs = [
        lead | {"run_id": f"run{n}", "as_of": None, "created": f"2026-0{n}-01T00:00:00Z"}
        for n in (2, 3, 1)
    ]
    page = render_history(runs)
    assert page.count("<svg") == 5
    assert re.findall(r"run\d", text(page)) == ["run3", "run2", "run1"]
    assert "No audit has been recorded" in render_history([])


def test_the_notebook_has_the_scores(loan_audit):
    for record in loan_audit.summary["metrics"]:
        assert f">{record['consistency']:.3f}<" in loan_audit._repr_html_()


def test_only_a_page_loads_what_draws_it():
    check = (
        "import sys, ifscale.render.sections, ifscale.render.terminal;"
        "assert 'jinja2' not in sys.modules;"
        "import ifscale.render.html; assert 'vl_convert' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_report_without_cases_names_nobody(audit, tmp_path):
    result = ifscale.load(audit)
    result.summary["warnings"] += ["branch = Ann Lee has 9 leads", "'income' holds 'Ann Lee'."]
    page = html.unescape(result.report(no_cases=True))
    assert "Branch (unnamed " in page
    assert result.findings["id"][0] not in page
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


def test_every_view_opens_with_the_findings_and_says_what_a_lead_is_not(audit, cli):
    result = ifscale.load(audit)
    headline = sentences.headline(result.summary, result.summary["metrics"][0])
    page, notebook = result.report(), result._repr_html_()
    terminal, explained = printed(result.summary, "my audit"), cli("explain", audit, "--worst", 1)
    first = result.findings["headline"][0]
    assert first.startswith(f"Branch {HARSH} approved")
    assert text(page, "findings").startswith(f"Findings Found {first}")
    assert f"Findings Found {first}" in text(f"<main>{notebook}</main>")
    for view in (terminal, printed(result.summary, lines=38)):
        assert view.splitlines()[2] == f" 1 FOUND    {first}"
        assert "To test for one, add --reference sex." in view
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
    for group in result.summary["groups"]:
        low, high = binomtest(group["leads"], group["rows"]).proportion_ci(method="wilson")
        rate = f"{group['lead_rate']:.2%} {low:.2%} to {high:.2%}"
        assert f"{group['value']} {group['rows']:,} {group['leads']} {rate}" in text(page, "leads")
    least = result.rows.sort("expected").collect()["id"][0]
    assert "Leads come first" in text(page, "cases")
    assert f"personal data. Id {least} " in text(page, "cases")


def test_a_review_is_offered_only_when_it_can_be_made(audit):
    summary = copy.deepcopy(ifscale.load(audit).summary)
    assert "ifscale review" not in printed(summary, None)
    summary["spec"]["rows"] = "none"
    assert "ifscale review" in printed(summary, "out")  # a finding's people need no rows
    summary["findings"] = []
    assert "ifscale review" not in printed(summary, "out") + render_report(summary, None)


def test_leads_without_flags_are_still_worst_cases(audit):
    summary = copy.deepcopy(ifscale.load(audit).summary)
    summary["metrics"][0] |= {"licc": 0, "explained_flags": None}
    assert "ifscale explain" in text(render_report(summary, None), "cases")
    summary["metrics"][0]["leads"], summary["concentrations"] = 0, []
    page = render_report(summary, None)
    assert "Nobody is flagged, and there are no leads." in text(page, "cases")
    assert 'id="leads"' not in page


def test_each_decision_of_a_sample_has_its_own_headline():
    table = branch_applications(600).with_columns(coin=pl.col("application_id").hash() % 2 == 0)
    settings = {"decision": ["coin", "approved"], "id": "application_id", "leads": True}
    summary = ifscale.audit(table, **settings, mode="sample", sample_size=200).summary
    coin, approved = (sentences.headline(summary, record) for record in summary["metrics"])
    assert f"coin:\n{coin}" in printed(summary)
    assert coin.endswith(" flagged; no leads.")
    assert approved.startswith("About ")
    assert "review out --decision approved" in printed(summary, "out")
    assert "That is poor" in render_notebook(summary)
    assert "with --carry" in text(render_report(summary, None), "leads")


def test_without_leads_one_line_offers_them(loan_audit, loan_page):
    assert printed(loan_audit.summary, None).count("lead") == 1
    assert "Audit with --leads" in text(loan_page, "flags")
    assert "leads=True" in loan_audit._repr_html_()


def copies(record, key, count):
    return [record | {key: f"{HUGE}{n}"} for n in range(count)]


def test_many_groups_features_and_similarities_with_huge_names(loan_audit):
    summary, cases = dict(loan_audit.summary), loan_audit.explain(worst=10).cases
    features = [f"{HUGE}{n}" for n in range(2_000)]
    for section in ("metrics", "distributions"):
        summary[section] = summary[section] + copies(summary[section][0], "similarity", 30)
    for section in ("robustness", "changes"):
        summary[section] = copies(summary[section][0], "b", 496)
    summary["groups"] = copies(summary["groups"][0], "value", 500)
    summary["comparisons"] = copies(summary["comparisons"][0], "value", 500)
    summary["findings"] = find(summary)
    summary["warnings"] = summary["guesses"] = features
    wide = summary["spec"]["similarity"]["gower"] | {"features": features}
    summary["spec"] = summary["spec"] | {"similarity": dict.fromkeys(features[:32], wide)}
    fields = [{"column": feature, "value": HUGE, "distance": 1.0} for feature in features[:40]]
    neighbours = [cases[0]["neighbours"][0] | {"id": HUGE, "differences": fields[:8]}] * 20
    cases = [case | {"person": fields, "neighbours": neighbours} for case in cases]

    page = render_report(summary, cases_frame(cases))

    assert len(page.encode()) < LIMIT
    for left_out in ("groups", "fields", "neighbours", "warnings", "series", "findings"):
        assert f" more {left_out}." in page
    assert "characters cut" in page


def test_less_is_shown_until_the_page_fits(loan_audit, monkeypatch):
    whole = loan_audit.report()
    monkeypatch.setattr("ifscale.render.html.MOST_BYTES", len(whole.encode()))
    page = loan_audit.report()
    assert (whole.count("<h3>Id "), page.count("<h3>Id ")) == (10, 5)
    assert "Left out here: 5 more people" in page


def test_a_long_history(loan_audit):
    settings = copies(loan_audit.summary["metrics"][0], "similarity", 8)
    runs = [
        {"run_id": HUGE, "as_of": None, "created": f"{year}-01-01"} for year in range(2000, 2500)
    ]
    page = render_history([setting | run for run in runs for setting in settings])
    assert len(page.encode()) < LIMIT
    assert "The latest 400 runs are drawn" in page
    assert "more records" in page


def test_cut_names_keep_both_ends_and_cannot_reorder_text():
    assert clip(f"first{HUGE}last").startswith("first")
    assert clip(f"first{HUGE}last").endswith("last")
    assert clip("a\u202eb\ud800\x00") == r"a\u202eb\ud800\x00"


@pytest.fixture
def people_file(loans, tmp_path):
    people = loans.with_columns(application_id=pl.format("person-{}", "application_id"))
    people.write_parquet(tmp_path / "people.parquet")
    return tmp_path / "people.parquet"


def test_the_report_is_rebuilt_from_the_result_alone(cli, people_file, tmp_path):
    cli(*AUDIT, "--out", "out")
    report = tmp_path / "out/report.html"
    first = report.read_text(encoding="utf-8")
    worst = pl.read_parquet(tmp_path / "out/cases.parquet")["id"]
    assert len(worst) == 10
    assert all(f"Id {person}" in first for person in worst)
    assert str(tmp_path) not in first

    people_file.unlink()
    report.write_text("stale")
    cli("report", "out")
    assert report.read_text(encoding="utf-8") == first

    cli("report", "out", "--no-cases", "--out", "public.html")
    assert "person-" not in (tmp_path / "public.html").read_text(encoding="utf-8")


def test_no_cases_leaves_out_all_personal_rows(cli, people_file, tmp_path):
    cli(*AUDIT, "--no-cases", "--out", "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "holds no personal rows" in page
    assert "person-" not in page
    assert not (tmp_path / "out/cases.parquet").exists()
