import polars as pl
import pytest

import ifscale
from ifscale.render.html import render_history, render_notebook, render_report

pytestmark = pytest.mark.xdist_group("browser")

SCRIPT = "</style></svg>\"'><script>window.ran=1</script><img src=x.png>"


@pytest.fixture(scope="module")
def marked_up():
    """An audit with markup in every name and value that the user controls."""
    rows = range(120)
    table = pl.DataFrame(
        {
            f"id{SCRIPT}": [f"{row}{SCRIPT}" for row in rows],
            f"x{SCRIPT}": [f"{row % 5}{SCRIPT}" for row in rows],
            "y": list(rows),
            f"g{SCRIPT}": [f"{row % 2}{SCRIPT}" for row in rows],
            f"u{SCRIPT}": [f"{row % 3}{SCRIPT}" for row in rows],
            f"d{SCRIPT}": [f"{row % 7 == 0}{SCRIPT}" for row in rows],
        }
    )
    return ifscale.audit(
        table,
        decision=f"d{SCRIPT}",
        positive=f"True{SCRIPT}",
        id=f"id{SCRIPT}",
        reference=f"g{SCRIPT}",
        carry=[f"u{SCRIPT}"],
        similarity=["gower", "hamming"],
        report=True,
    )


@pytest.fixture(scope="module")
def marked_up_page(marked_up):
    return marked_up.report()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, and checks that it asks for nothing and breaks none of its own policy."""
    context = browser.new_context(offline=True)

    def open_page(html, width=1000):
        file = tmp_path / "page.html"
        file.write_text(html, encoding="utf-8")
        page, requests, messages = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(file.as_uri())
        assert (requests, messages) == ([file.as_uri()], [])
        return page

    yield open_page
    context.close()


def assert_stays_text(page, *places):
    assert page.locator("script, img").count() == 0
    assert page.evaluate("window.ran") is None
    for place in places:
        assert SCRIPT in page.locator(place).first.inner_text(), place


def test_markup_in_the_data_stays_text(visit, marked_up, marked_up_page):
    places = ("#findings", ".plot", "#evidence .plot", "#evidence .figures", "#flags", "#groups")
    assert_stays_text(visit(marked_up_page), *places, "#cases", "#method")
    assert_stays_text(visit(render_notebook(marked_up.summary)), "body")


def test_markup_in_gates_warnings_and_history_stays_text(visit, marked_up, blank_charts):
    run = {
        "run_id": SCRIPT,
        "as_of": None,
        "similarity": SCRIPT,
        "created": "2026-01-01T00:00:00+00:00",
    }
    history = [marked_up.summary["metrics"][0] | run]
    gate = {"when": SCRIPT, "verdict": "fail", "reason": SCRIPT, "group": SCRIPT}
    gate |= {"severity": "fail", "value": None, "against": None}
    gates = [marked_up.summary["metrics"][0] | gate]
    summary = marked_up.summary | {"warnings": [SCRIPT], "gates": gates}
    assert_stays_text(
        visit(render_report(summary, None, history)), "#gates", "#warnings", "#history"
    )
    assert_stays_text(visit(render_history(history)), ".legend", "table")


def test_the_policy_stops_a_script_that_got_in(visit, loan_page):
    page = visit(loan_page)
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'),"
        " {textContent: 'window.ran = 1'}))"
    )
    assert page.evaluate("window.ran") is None


def test_it_fits_a_phone_and_a_printed_page(visit, loan_page, marked_up_page):
    for html in (loan_page, marked_up_page):
        page = visit(html, width=360)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        widths = [
            chart.bounding_box()["width"]
            for chart in page.locator("#scores svg, #robustness svg").all()
        ]
        assert len(widths) == 6
        assert min(widths) > 300
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 680, "height": 800})  # A4 less its margins
        assert page.evaluate("document.documentElement.scrollWidth") == 680
