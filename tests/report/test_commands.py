import polars as pl
import pytest

AUDIT = ["audit", "people.parquet", "--decision", "approved", "--id", "application_id", "--report"]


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
