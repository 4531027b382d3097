"""Writes the reference part of docs/cli.md from `--help`: `python -m tests.docs.cli_page`."""

from pathlib import Path

from click.testing import CliRunner

from ifscale.cli.main import main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
MARK = "<!-- The rest is generated: uv run python -m tests.docs.cli_page -->\n"


def _section(*words):
    done = CliRunner().invoke(main, [*words, "--help"], prog_name="ifscale", terminal_width=120)
    assert done.exit_code == 0, done.output
    return f"\n## {' '.join(['ifscale', *words])}\n\n```text\n{done.output}```\n"


def current_page():
    prose, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    return prose + MARK + _section() + "".join(map(_section, sorted(main.commands)))


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
