"""Drives `ifscale explore` in a browser, and checks it against the other commands."""

import csv
import datetime as dt
import http.client
import shutil
import signal
import socket
import subprocess
import sys
from urllib.parse import urlencode, urlsplit

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.sources.demo import branch_applications

ROLES = {"decision": "approved", "id": "application_id"}
SCORES = {"Consistency": "consistency", "PCS": "pcs", "BCC": "bcc"}


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    file = tmp_path_factory.mktemp("explored") / "loans.parquet"
    branch_applications(4000).write_parquet(file)
    return file


@pytest.fixture(scope="module")
def site(loans, serve):
    settings = {"reference": "sex=male", "carry": "branch", "exclude": "ethnicity", "leads": True}
    ifscale.audit(loans, **ROLES, **settings, out=loans.parent / "out")
    return serve(loans.parent / "out")


def cells(page, heading):
    """The rows of the table that has this heading."""
    table = page.locator(".table", has=page.locator("th", has_text=heading)).first
    table.wait_for()
    return table.evaluate(
        "own => [...own.querySelectorAll('tr')].map(r => [...r.cells].map(c => c.innerText))"
    )


def column(page, heading):
    names, *rows = cells(page, heading)
    place = [name.strip(" ▲▼") for name in names].index(heading)
    return [row[place] for row in rows]


def follow(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.click()


def downloaded(page, name, file):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    started.value.save_as(file)
    return file


def add_filter(page, name, test, value):
    page.locator("[name=column]").last.select_option(name)
    page.locator("[name=test]").last.select_option(test)
    page.locator("[name=value]").last.fill(value)
    follow(page, "Filter", "button")


def yours(page):
    return {row[0].split("\n")[0]: row[2] for row in cells(page, "Yours")[1:]}


def test_a_finding_leads_to_the_people_and_comparators_of_its_review(site, page, tmp_path):
    result = ifscale.load(site.folder)
    review = result.review(finding=1)
    page.goto(site.address)
    assert result.findings["headline"][0] in page.inner_text("#findings")
    assert page.locator("#evidence .plot svg").count()
    follow(page, "See the people behind finding 1")
    people = review.filter(role="person")
    assert column(page, "id") == people["id"].cast(str).to_list()[:50]
    taken = pl.read_csv(downloaded(page, "review list", tmp_path / "list.csv"))
    names = ["case", "role", "id", "distance", "expected_elsewhere", "case_key"]
    assert_frame_equal(taken[names], review[names], check_dtypes=False)

    follow(page, str(people["id"][0]))
    header, *lines = cells(page, "This person")
    others = review.filter(pl.col("distance").is_not_null(), case=1)
    assert header[2:] == [f"Nearest: {id}" for id in others["id"]]
    assert lines[-1][2:] == [f"{own:.3f}" for own in others["distance"]]
    added = [float(line[2].split("+")[1]) for line in lines if "\n+" in line[2]]
    assert sum(added) == pytest.approx(others["distance"][0], abs=0.004)


def test_a_person_is_found_by_keyboard_and_shown_as_explain_does(site, page):
    result = ifscale.load(site.folder)
    (case,) = result.explain(worst=1).cases
    page.goto(site.address + "people")
    page.get_by_label("Find an id").wait_for()
    for _ in range(5):
        page.keyboard.press("Tab")
    page.keyboard.type(f" {case['id']} ")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert case["sentence"] in page.inner_text("main")
    assert column(page, "Neighbour") == [str(own["id"]) for own in case["neighbours"]]
    assert column(page, "Distance") == [f"{own['distance']:.3f}" for own in case["neighbours"]]
    follow(page, str(case["neighbours"][0]["id"]))
    assert page.inner_text("h1") == f"Person {case['neighbours'][0]['id']}"
    page.goto(site.address + "person?id=nobody")
    assert "nobody" in page.get_by_role("alert").inner_text()


def test_people_are_filtered_sorted_paged_and_downloaded(site, loans, page, tmp_path):
    scores = ifscale.load(site.folder).rows.select("consistency", "flagged").collect()
    wanted = pl.read_parquet(loans).hstack(scores).filter("flagged", pl.col("age") >= 30)
    wanted = wanted.filter(sex="female").sort(
        "income", descending=True, nulls_last=True, maintain_order=True
    )
    page.goto(site.address + "people")
    follow(page, "Flagged")
    add_filter(page, "age", "at least", "29.5")
    add_filter(page, "sex", "is", "Female")
    follow(page, "income")
    follow(page, "income ▲")
    assert f"{len(wanted)} of 4,000 people" in page.inner_text("main")
    follow(page, "Next page")
    page.goto(page.url)
    assert column(page, "application_id") == wanted["application_id"].cast(str).to_list()[50:100]
    taken = pl.read_csv(downloaded(page, "Download them", tmp_path / "people.csv"))
    names = ["application_id", "income", "consistency"]
    assert_frame_equal(taken[names], wanted[names], check_dtypes=False)

    add_filter(page, "income", "at most", "1 OR 1=1")
    assert (
        "needs a number" in page.locator("p.line", has=page.locator("[aria-invalid]")).inner_text()
    )
    assert f"{len(wanted)} of 4,000 people" in page.inner_text("main")


def test_verdicts_share_the_reviews_store_and_outlast_ctrl_c(site, serve, page, tmp_path):
    result = ifscale.load(shutil.copytree(site.folder, tmp_path / "out"))
    people = result.review(finding=1, top=3).filter(role="person")
    first, second, third = people["id"].cast(str)
    result.record(people[1].with_columns(verdict=pl.lit("Unclear")))
    own = serve(tmp_path / "out")
    page.goto(f"{own.address}finding?finding=1")
    assert column(page, "verdict")[:3] == ["", "Unclear", ""]
    follow(page, first)
    follow(page, "Save", "button")
    assert "Choose a verdict" in page.get_by_role("alert").inner_text()
    for verdict, button in (
        ("Data error", "Save"),
        ("Not justified", "Save and go to the next case"),
    ):
        page.locator(f"[value='{verdict}']").check()
        page.get_by_label("Note", exact=True).fill("=1+1 </textarea>\nsecond line")
        follow(page, button, "button")
    assert page.inner_text("h1") == f"Person {third}"
    own.process.send_signal(signal.SIGINT)
    said = own.process.communicate()[1]
    assert "is saved" in said
    assert "Traceback" not in said
    assert result.review(finding=1, top=3).filter(role="person")["id", "verdict", "note"].cast(
        pl.String
    ).rows() == [
        (first, "Not justified", "=1+1 </textarea>\nsecond line"),
        (second, "Unclear", None),
        (third, None, None),
    ]


def assert_the_spec_gives(page, file, k):
    shown = {name: text.split("\n")[0] for name, text in yours(page).items()}
    again = ifscale.audit(spec=downloaded(page, "as a spec", file))
    record = again.metrics.row(
        by_predicate=(pl.col("similarity") == "yours") & (pl.col("k") == k), named=True
    )
    assert [shown[name] for name in SCORES] == [f"{record[key]:.3f}" for key in SCORES.values()]
    assert shown["Flagged (LICC)"] == f"{record['licc']:,.0f}"
    assert shown["Flag changes (SRIC)"] == f"{again.robustness.filter(k=k)['sric'].item():.1%}"
    return again


def test_a_similarity_gives_the_figures_of_its_spec(site, loans, page, tmp_path):
    page.goto(site.address + "similarity")
    page.get_by_label("Weight of income").fill("0.25")
    page.get_by_label("Bins of age").fill("30, 50")
    page.get_by_role("checkbox", name="loan_amount").uncheck()
    page.get_by_role("checkbox", name="ethnicity").check()
    page.get_by_label("Distance").select_option("euclidean")
    page.get_by_role("textbox", name="k", exact=True).fill("7")
    page.get_by_label("Delta").fill("0.6")
    follow(page, "Try it", "button")
    again = assert_the_spec_gives(page, tmp_path / "similarity.toml", 7)

    before = ifscale.load(site.folder)
    features = {*before.summary["spec"]["similarity"]["gower"]["features"], "ethnicity"}
    chosen = {"weights": {"income": 0.25}, "bins": {"age": [30, 50]}, "k": 7, "delta": 0.6}
    alone = ifscale.audit(
        loans,
        **ROLES,
        features=sorted(features - {"loan_amount"}),
        similarity="euclidean",
        **chosen,
    )
    assert alone.metrics["licc"].item() == again.metrics["licc"][-1]
    then, now = (own.rows.collect() for own in (before, alone))
    changed = now.filter(now["flagged"] != then["flagged"])
    taken = pl.read_csv(downloaded(page, "Download them", tmp_path / "changed.csv"))
    assert taken["application_id"].to_list() == changed["id"].to_list() != []
    assert f"{changed['flagged'].sum():,} newly flagged" in page.inner_text("main")


@pytest.mark.parametrize(
    ("label", "value", "message"),
    [
        ("Weight of age", "-1", "from 0"),
        ("Weight of age", "0,5", "with a point"),
        ("Bins of age", "young, old", "needs a number"),
        ("Bins of income", "2,500", "no comma inside"),
        ("k", "0", "from 1"),
        ("Delta", "2", "from 0 to 1"),
    ],
)
def test_a_bad_setting_is_named_beside_its_field(site, page, label, value, message):
    page.goto(site.address + "similarity?weight.income=3")
    good = yours(page)
    field = page.get_by_role("textbox", name=label, exact=True)
    field.fill(value)
    follow(page, "Try it", "button")
    page.get_by_role("alert").wait_for()
    assert message in page.inner_text(f"#{field.get_attribute('aria-describedby')}")
    assert field.input_value() == value
    assert yours(page) == good


def test_a_large_table_answers_from_a_sample_and_then_exactly(serve, page, tmp_path):
    values = np.random.default_rng(0).normal(size=(60_000, 12))
    table = pl.DataFrame(values).with_columns(y=pl.col("column_0") > pl.col("column_1"))
    table.write_parquet(tmp_path / "t.parquet")
    ifscale.audit(
        tmp_path / "t.parquet", decision="y", features=table.columns[:2], out=tmp_path / "out"
    )
    more = urlencode({f"use.{name}": "yes" for name in table.columns[2:-1]})
    page.goto(f"{serve(tmp_path / 'out').address}similarity?{more}")
    assert cells(page, "Yours")[0][2] == "Yours (from a sample)"
    low, high = map(float, yours(page)["Consistency"].split("\n")[1].split(" to "))
    assert_the_spec_gives(page, tmp_path / "sampled.toml", 5)
    follow(page, "Get the exact figures", "button")
    assert page.get_by_role("progressbar").is_visible()
    follow(page, "Cancel", "button")
    assert page.get_by_role("status").inner_text() == "Cancelled."
    follow(page, "Get the exact figures", "button")
    page.get_by_role("columnheader", name="Yours", exact=True).wait_for()
    assert low < float(yours(page)["Consistency"]) < high
    assert assert_the_spec_gives(page, tmp_path / "exact.toml", 5).summary["mode"] == "exact"


def test_users_text_stays_text(serve, page, tmp_path):
    name, texts = '<i x="1">&', ["<script>alert(1)</script>", "=cmd()", '"><img src=x>']
    ids = [f"a/b?{row}&c=#<b>" for row in range(60)]
    table = pl.DataFrame({"key": ids, name: texts * 20, "consistency": np.arange(60) * 1.5})
    table.with_columns(y=pl.Series([0, 1, 1, 0] * 15)).write_parquet(tmp_path / "t.parquet")
    ifscale.audit(
        tmp_path / "t.parquet",
        decision="y",
        id="key",
        features=[name, "consistency"],
        out=tmp_path / "out",
    )
    own = serve(tmp_path / "out")
    page.goto(own.address + "people")
    assert column(page, name)[:3] == texts
    with downloaded(page, "Download them", tmp_path / "people.csv").open(newline="") as file:
        taken = [row[name] for row in csv.DictReader(file)]
    assert taken[:3] == [texts[0], "'=cmd()", texts[2]]
    add_filter(page, name, "contains", '"><')
    follow(page, ids[2])
    assert page.inner_text("h1") == f"Person {ids[2]}"
    assert page.locator("main :is(i, img, script)").count() == 0
    page.goto(own.address + "similarity")
    page.get_by_label(f"Weight of {name}").fill("0.01")
    follow(page, "Try it", "button")
    assert_the_spec_gives(page, tmp_path / "similarity.toml", 5)
    assert page.locator("main :is(i, img, script)").count() == 0


@pytest.mark.parametrize(
    "path", ["", "people", "finding?finding=1", "similarity?k=3", "person?id="]
)
def test_no_page_is_wider_than_a_phone(site, loans, page, path):
    id = pl.read_parquet(loans)["application_id"][0] if path.endswith("=") else ""
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site.address}{path}{id}")
    page.locator(".table").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_it_shows_what_it_can_without_the_input_or_the_rows(loans, serve, page, tmp_path):
    file = shutil.copy(loans, tmp_path)
    for rows in ("all", "none"):
        ifscale.audit(file, **ROLES, groups="sex", rows=rows, out=tmp_path / rows)
    shutil.move(file, tmp_path / "moved.parquet")
    first = str(pl.read_parquet(loans)["application_id"][0])
    page.goto(serve(tmp_path / "all").address + "people")
    assert "--input" in page.inner_text(".caution")
    assert column(page, "sex") == pl.read_parquet(loans)["sex"][:50].to_list()
    follow(page, first)
    assert "need the input" in page.inner_text(".caution")
    follow(page, "Similarity")
    assert "without the input" in page.get_by_role("alert").inner_text()

    page.goto(
        serve(tmp_path / "none", "--input", str(tmp_path / "moved.parquet")).address + "people"
    )
    assert "kept no scores" in page.inner_text(".caution")
    follow(page, first)
    assert len(column(page, "Neighbour")) >= 5


def test_kept_rows_stand_in_for_a_deleted_input(loans, serve, page, tmp_path):
    times = [dt.datetime(2025, 1, 1) + dt.timedelta(hours=row) for row in range(4000)]
    pl.read_parquet(loans).with_columns(at=pl.Series(times)).write_csv(
        file := tmp_path / "loans.csv", separator=";"
    )
    settings = {"features": ["age", "income", "at"], "where": "term_months > 24", "rows": "flagged"}
    result = ifscale.audit(file, **ROLES, **settings, keep_input=True, out=tmp_path / "out")
    audited = pl.read_csv(file, separator=";").filter(pl.col("term_months") > 24)
    file.unlink()
    address = serve(tmp_path / "out").address
    for query, count in {
        "column=at&test=at+most&value=2025-01-02": (audited["at"] < "2025-01-03").sum(),
        "column=flagged&test=is&value=no": len(audited) - int(result.metrics["licc"].item()),
    }.items():
        page.goto(f"{address}people?{query}")
        assert page.inner_text("p > strong") == f"{count:,} of {len(audited):,} people."
    page.goto(address + "similarity?weight.age=0.2")
    assert_the_spec_gives(page, tmp_path / "similarity.toml", 5)


def test_a_saved_population_offers_only_k_and_delta(loans, serve, page, tmp_path):
    table = pl.read_parquet(loans)
    settings = {"features": ["age", "income"], "similarity": ["gower", "hamming"]}
    ifscale.Population.build(table[:3000], **ROLES, **settings, out=tmp_path / "p")
    table[3000:].write_parquet(tmp_path / "new.parquet")
    ifscale.audit(tmp_path / "new.parquet", against=tmp_path / "p", out=tmp_path / "out")
    page.goto(serve(tmp_path / "out").address + "similarity?setting=1&weight.age=0.2")
    assert "built in" in page.inner_text(".caution")
    assert cells(page, "Metric")[0] == ["Metric", "The audit"]
    page.get_by_label("Delta").fill("0.7")
    follow(page, "Try it", "button")
    shown = yours(page)["Flagged (LICC)"]
    again = ifscale.audit(spec=downloaded(page, "as a spec", tmp_path / "similarity.toml"))
    assert shown == f"{again.metrics.filter(similarity='hamming')['licc'].item():,.0f}"


def answer(site, path=None, method="GET", **headers):
    address = urlsplit(site.address)
    connection = http.client.HTTPConnection("127.0.0.1", address.port)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, path or f"{address.path}people", headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_only_its_own_address_gets_in(site):
    address = urlsplit(site.address)
    assert answer(site) in (200, 202)
    for path in ("/", "/people", "/static/explorer.css", f"{address.path[:-2]}/people", "/%C3%A9/"):
        assert answer(site, path) == 403
    assert answer(site, Host=f"elsewhere.test:{address.port}") == 403
    assert answer(site, Sec_Fetch_Site="cross-site") == 403
    assert answer(site, Sec_Fetch_Site="same-site") == 403
    for origin in ("null", f"http://127.0.0.1:{address.port + 1}"):
        assert answer(site, f"{address.path}person", "POST", Origin=origin) == 403
    assert answer(site, f"{address.path}static/../state.py") == 404


def test_the_browser_gets_an_address_that_works_once(site, page, tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER", "echo %s")
    command = [sys.executable, "-m", "ifscale", "explore", str(site.folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, ticket = (process.stdout.readline().strip() for _ in range(2))
            assert page.goto(ticket).url == address != ticket
            assert page.goto(ticket).status == 403
        finally:
            process.send_signal(signal.SIGINT)


def test_a_port_in_use_is_named(site, cli_process):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli_process("explore", site.folder, "--port", port, code=1).stderr


def test_an_audit_loads_no_server_and_a_plain_one_no_model(loans):
    flags = ["--decision", "approved", "--features", "age,income"]
    command = [sys.executable, "-X", "importtime", "-m", "ifscale", "audit", loans, *flags]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    names = ("polars", "flask", "waitress", "sklearn", "scipy.optimize")
    assert [name for name in names if f" {name}." in imports] == ["polars"]
