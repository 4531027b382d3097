"""An error or a warning names a setting as its caller wrote it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import ifscale
from ifscale.cli.main import main
from ifscale.runtime.progress import Progress
from ifscale.spec.naming import Caller, in_keywords


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)), prog_name="ifscale")


@pytest.mark.parametrize(
    ("flags", "keys", "keywords"),
    [
        ("Give --drop-undecided.", "`drop_undecided = true`.", "drop_undecided=True."),
        ("Use --mode exact or not", '`mode = "exact"` or not', 'mode="exact" or not'),
        ("Give --header-row 0, then", "`header_row = 0`, then", "header_row=0, then"),
        ("'a b': add --group a b.", '`groups = "a b"`.', 'groups="a b".'),
        ("Use --missing '?' --missing -9", '`missing = ["?", -9]`', 'missing=["?", -9]'),
        ("Use --bands age=9,20.", '`bands = {"age" = [9, 20]}`.', 'bands={"age": [9, 20]}.'),
        ("Choose another --out.", "another `out`.", "another out=."),
    ],
)
def test_each_caller_reads_its_own_words(flags, keys, keywords):
    assert Caller(is_python=False).worded(flags) == flags
    assert Caller(is_python=False, has_spec=True).worded(flags).endswith(keys)
    assert Caller(is_python=True).worded(flags).endswith(keywords)


def test_a_flag_and_a_key_of_one_run_are_each_named_so(tmp_path):
    (spec := tmp_path / "s.toml").write_text('decision = "d"\nmin_group_size = 0')
    said = str(command("audit", "--spec", spec, "--lead-below", 2, "--weights", "a=-1").exception)
    for start in ("- min_group_size must", "- --lead-below must", "- --weights a must"):
        assert start in said


def test_users_own_text_stays(loans, tmp_path):
    with pytest.raises(ifscale.DataError) as by_path:
        ifscale.audit(tmp_path / "a --out b.csv", decision="d")
    assert "a --out b.csv" in str(by_path.value)
    (tmp_path / "c --rows d.parquet").write_bytes(b"PAR1")
    with pytest.raises(ifscale.DataError, match="c --rows d"):
        ifscale.audit(tmp_path, decision="d")
    table = loans.with_columns(approved=loans["approved"].cast(str) + " (--leads)")
    with pytest.raises(ifscale.SpecError, match=r"\(--leads\)'.* with positive=\.$"):
        ifscale.audit(table, decision="approved")


def test_other_threads_speak_in_keywords_too(caplog):
    def work(progress):
        progress.caution("Raise --memory-limit.")
        raise ifscale.DataError("Give --allow-empty.")

    @in_keywords
    def call():
        with ThreadPoolExecutor() as pool:
            pool.submit(work, Progress()).result()

    with pytest.raises(ifscale.DataError, match="Give allow_empty=True"):
        call()
    assert caplog.messages == ["Raise memory_limit=."]


def test_flags_by_column_are_their_keys(loans_file):
    flags = ["--bins=age=25,60", "--weights=income=2", "--ranges=income=0,90000"]
    flags += ["--ordered=housing=rent,mortgage,own", "--features=age,income,housing"]
    done = command("audit", loans_file, "--decision=approved", "--json", "--quiet", *flags)
    by_keyword = ifscale.audit(
        loans_file,
        decision="approved",
        features=["age", "income", "housing"],
        bins={"age": [25, 60]},
        weights={"income": 2},
        ranges={"income": [0, 90000]},
        ordered={"housing": ["rent", "mortgage", "own"]},
    )
    assert json.loads(done.stdout)["metrics"] == by_keyword.summary["metrics"]


@pytest.mark.parametrize("name", ["audit", "compare", "index", "learn"])
def test_the_short_help_leads_to_the_rest(name):
    short, full = (command(name, flag).output for flag in ("--help", "--help-all"))
    assert short.count("\n  -") <= 15
    assert f"ifscale {name} --help-all" in short
    assert ("--delimiter" in short, "--delimiter" in full) == (False, True)
