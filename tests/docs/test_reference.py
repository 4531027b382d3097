"""The manual's reference pages against the code, and its links."""

import re

import pytest

import ifscale
from ifscale.cli.main import main
from ifscale.spec.model import KEYS
from tests.generate import FILES, SETTINGS

DOCS = SETTINGS.parent
README = DOCS.parent / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
NOT_SETTINGS = {"spec", "as_json", "quiet", "verbose", "debug", "log_format", "help_all"}
WITHOUT_FLAG = {"format", "decisions", "gate", "recode"}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def first_cells(page):
    cells = re.findall(r"^\|([^|]*)\|", prose(page), flags=re.M)
    return set(re.findall(r"`([\w.]+)", " ".join(cells)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_generated_files_are_current(file):
    assert file.read_text(encoding="utf-8") == FILES[file](), "python -m tests.generate"


def test_the_settings_page_has_every_key_and_no_other():
    commands = {name.split("-")[0] for name in main.commands}
    assert first_cells(SETTINGS) - commands == KEYS.keys() - commands


def test_the_python_page_has_every_public_name():
    classes = ifscale.Result, ifscale.Population, ifscale.Neighbours
    members = {name for kind in classes for name in dir(kind) if not name.startswith("_")}
    spans = re.findall(r"`([^`]+)`", prose(DOCS / "python.md"))
    assert not {*ifscale.__all__, *members} - set(re.findall(r"\w+", " ".join(spans)))


def test_flags_are_named_after_their_keys():
    flags = {one.name: one.opts for one in main.commands["audit"].params}
    assert flags.keys() - NOT_SETTINGS == KEYS.keys() - WITHOUT_FLAG
    for key in flags.keys() - NOT_SETTINGS - {"input"}:
        assert ("--group" if key == "groups" else f"--{key.replace('_', '-')}") in flags[key]
    assert {one.name for one in main.commands["compare"].params} <= flags.keys()


@pytest.mark.parametrize("key", sorted(KEYS))
def test_a_keyword_is_checked_as_its_key(key):
    with pytest.raises(ifscale.SpecError) as by_key:
        ifscale.audit(spec={"decision": "approved", key: object})
    with pytest.raises(ifscale.SpecError) as by_keyword:
        ifscale.audit(**{"decision": "approved", key: object})
    assert key in str(by_keyword.value)
    assert str(by_keyword.value) == str(by_key.value)


def test_the_readme_lists_every_page():
    assert not {f"docs/{page.name}" for page in PAGES[1:]} - set(
        re.findall(r"^\| \[.*?\]\((.*?)\)", prose(README), flags=re.M)
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
