"""Runs the manual's examples, a page at a time, beside the demo's table as loans.parquet.

- A `python` block is executed. The blocks of a page share their names.
- A `toml` block is saved as audit.toml, and audited if it names its input. One that does not is
  a fragment, and is only checked as settings.
- In a `sh` block, each line that starts with `ifscale` is run, and must exit with 0 or with the
  code that its comment `# exits N` gives. Other lines, such as benchmarks, are not run.
- A block or line that matches NOT_RUN is left out.
"""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

import ifscale
from ifscale.cli.main import main
from ifscale.sources.demo import branch_applications
from ifscale.spec.model import KEYS

ROOT = Path(__file__).parents[2]
NOT_RUN = re.compile(
    r"""
      \w://                                     # a server or a store
    | (?i:spark)
    | import\ (lightgbm|torch)                  # no requirement of the tests
    | approx | \bcompare\b                      # approx mode takes long to compile
    | ifscale\ history                          # needs a series of earlier runs
    | ifscale\ explore | similarity\.toml       # they need a browser, as in tests/explorer
    | ^ifscale\ (audit|init|learn)\ (?!loans\.parquet|--spec)  # some other table
    """,
    re.VERBOSE,
)


def examples(page):
    text = page.read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, flags=re.M | re.S):
        if language == "sh":
            lines = block.replace("\\\n", " ").splitlines()
            found = [line for line in lines if line.startswith("ifscale ")]
        else:
            found = [block] if language in ("python", "toml") else []
        yield from ((language, one) for one in found if not NOT_RUN.search(one))


def run_line(line):
    words, target = shlex.split(line, comments=True)[1:], None
    if ">" in words:
        *words, _, target = words
    expected = re.search(r"# exits (\d+)", line)
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert done.exit_code == (int(expected[1]) if expected else 0), f"{line}\n{done.output}"
    if target:
        Path(target).write_text(done.stdout, encoding="utf-8")


def run_spec(text):
    Path("audit.toml").write_text(text, encoding="utf-8")
    settings = tomllib.loads(text)
    if "input" in settings:
        assert ifscale.audit(spec="audit.toml").metrics["scored"].min() > 0
    else:
        for key, value in settings.items():
            KEYS[key](key, value)


PAGES = [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if any(examples(page))]


def test_examples_are_found():
    languages = {language for language, _ in examples(ROOT / "docs" / "first-audit.md")}
    assert languages == {"sh", "toml"}
    assert ROOT / "docs" / "python.md" in PAGES


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")  # --threads sets it, and this undoes that
    branch_applications(1500).write_parquet("loans.parquet")
    names = {}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "toml":
            run_spec(text)
        else:
            run_line(text)
