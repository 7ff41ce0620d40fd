"""Reports in headless Chromium, or with L2D2C_BROWSER=firefox in Firefox.

A test that takes `browse` is slow without saying so:

def test_a_run(browse, tmp_path):
    report = browse(l2.run("quick", out=tmp_path).folder / "report.html")  # or a Page
    report.check()
    report.choose("training", agent=2)
    assert report.drawn("training")[0]["y"] == [...]
"""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from l2d2c_sim.report.page.export import OFFLINE
from l2d2c_sim.report.page.web import write_page

WIDE, PHONE, PAPER = 1200, 390, 960
BROWSER = os.environ.get("L2D2C_BROWSER", "chromium")
PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox", "firefox-esr"],
}
# Playwright drives an ordinary Firefox over WebDriver BiDi. Neither browser can look up a host.
OPTIONS = {
    "chromium": {"args": OFFLINE},
    "firefox": {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}},
}

# Rows that a box around them hides, above or below, or on paper also at the side.
CLIPPED = """sideways => [...document.querySelectorAll("tr")].filter(row => {
  const own = row.getBoundingClientRect();
  for (let box = row.parentElement; box !== document.documentElement; box = box.parentElement) {
    const {top, bottom, right} = box.getBoundingClientRect();
    if (own.top < top - 1 || own.bottom > bottom + 1 || (sideways && own.right > right + 1)) return true;
  }
  return own.height === 0;
}).map(row => row.innerText)"""
# Words of a figure that reach past its edge.
CUT = """() => [...document.querySelectorAll(".plot")].flatMap(plot => {
  const edge = plot.querySelector(".main-svg").getBoundingClientRect();
  const words = ".gtitle, .legendtext, [class$=title] text, [class$=tick] text, .annotation text";
  return [...plot.querySelectorAll(words)].filter(word => {
    const {left, right, top, bottom, width} = word.getBoundingClientRect();
    return width && Math.max(edge.left - left, right - edge.right, edge.top - top, bottom - edge.bottom) > 2;
  }).map(word => `${plot.id}: ${word.textContent}`);
})"""
# Firefox cannot be told to lay a page out for print, so the rules for paper and screen change places.
SWAP_MEDIA = """() => [...document.styleSheets[0].cssRules].forEach(({media}) => {
  const other = {print: "screen", screen: "print"};
  if (media) media.mediaText = media.mediaText.replace(/print|screen/, was => other[was]);
})"""
UNMARKED = """() => [...document.querySelectorAll("figure.table")].filter(frame => {
  const {scrollWidth, clientWidth} = frame.querySelector(".scroll");
  return scrollWidth > clientWidth + 1 && !frame.querySelector(".hint").offsetHeight;
}).map(frame => frame.querySelector("h3").innerText)"""


class Report:
    """An open page. `tab` is Playwright's, and `errors` has its script errors and requests to any host."""

    is_chromium = BROWSER == "chromium"

    def __init__(self, tab, path):
        self.tab, self.errors = tab, []
        tab.on("pageerror", lambda error: self.errors.append(str(error)))
        tab.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        tab.on("request", lambda sent: sent.url.startswith("http") and self.errors.append(sent.url))
        tab.goto(Path(path).absolute().as_uri())

    def ids(self):
        return self.tab.eval_on_selector_all(".plot", "plots => plots.map(plot => plot.id)")

    def show(self, id):
        """Scrolls to a figure as a reader would, and waits until it is drawn for the present width."""
        self.tab.evaluate("id => document.getElementById(id).scrollIntoView()", id)
        drawn = """id => { const plot = document.getElementById(id);
            return plot.layout?.width <= plot.clientWidth && !waiting.size; }"""
        self.tab.wait_for_function(drawn, arg=id)
        return self.tab.locator(f'figure:has([id="{id}"])')

    def drawn(self, id):
        """The traces that plotly holds."""
        self.show(id)
        return self.tab.evaluate("id => document.getElementById(id).data", id)

    def layout(self, id):
        self.show(id)
        return self.tab.evaluate("id => document.getElementById(id).layout", id)

    def choose(self, id, **values):
        for name, value in values.items():
            self.show(id).locator(f'select[name="{name}"]').select_option(value=str(value))

    def table(self, title):
        """The first table of this title, as rows of text with the header first."""
        rows = """title => [...[...document.querySelectorAll("figure.table")]
            .find(frame => frame.querySelector("h3").textContent === title).querySelector("table").rows]
            .map(row => [...row.cells].map(cell => cell.textContent))"""
        return self.tab.evaluate(rows, title)

    def check(self):
        """What every page must do: on a wide screen, on a phone and on paper."""
        self.check_screen(WIDE)
        self.check_controls()
        self.check_screen(PHONE)
        self.check_print()
        assert self.errors == []

    def check_screen(self, width):
        self.tab.set_viewport_size({"width": width, "height": 900})
        self.tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        for id in self.ids():
            self.show(id)
        assert self.tab.evaluate("document.documentElement.scrollWidth") <= width
        assert self.tab.evaluate(CLIPPED, False) == []
        assert self.tab.evaluate(UNMARKED) == []
        assert self.tab.evaluate(CUT) == []

    def check_controls(self):
        """Some other option of each menu draws something else, and going back draws the first again."""
        for id in self.ids():
            for menu in self.tab.locator(f'figure:has([id="{id}"]) select').all():
                before, first = (self.drawn(id), self.layout(id)), menu.input_value()
                others = [
                    value
                    for value in menu.evaluate("m => [...m.options].map(o => o.value)")
                    if value != first
                ]
                for value in reversed(others):
                    menu.select_option(value=value)
                    if (self.drawn(id), self.layout(id)) != before:
                        break
                else:
                    assert not others, f"{id}: a menu changes nothing"
                menu.select_option(value=first)
                assert self.drawn(id) == before[0]
        for href in self.tab.eval_on_selector_all("a[href^='#']", "links => links.map(link => link.hash)"):
            assert self.tab.locator(href).count() == 1

    def check_print(self):
        self.tab.evaluate("dispatchEvent(new Event('beforeprint'))")
        self.tab.evaluate(SWAP_MEDIA)
        widths = self.tab.eval_on_selector_all(
            ".plot", "all => all.map(p => [p.layout.width, p.clientWidth])"
        )
        assert all(400 < drawn <= room + 1 <= PAPER + 2 for drawn, room in widths)
        assert self.tab.evaluate(CLIPPED, True) == []
        assert self.tab.evaluate(CUT) == []
        self.tab.evaluate(SWAP_MEDIA)
        self.tab.evaluate("dispatchEvent(new Event('afterprint'))")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "chromium_path"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


def path_of(browser):
    path = next(filter(None, map(shutil.which, PROGRAMS[browser])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"There is no {browser} on PATH.")
    return path


@pytest.fixture(scope="session")
def chromium_path():
    """An export always draws with Chromium."""
    return path_of("chromium")


# Not for the session: Playwright's event loop would stand in the way of other modules' `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = path_of(BROWSER)
    with (
        sync_playwright() as playwright,
        playwright[BROWSER].launch(executable_path=path, **OPTIONS[BROWSER]) as browser,
    ):
        yield browser


@pytest.fixture
def browse(browser, tmp_path):
    """Opens a report.html, or a `Page`. Keywords go to the browser's context."""
    with ExitStack() as contexts:

        def browse(source, **options):
            if not isinstance(source, Path):
                write_page(source, tmp_path / "page.html")
                source = tmp_path / "page.html"
            options = {"viewport": {"width": WIDE, "height": 900}} | options
            context = contexts.enter_context(browser.new_context(**options))
            context.set_default_timeout(120_000)
            return Report(context.new_page(), source)

        yield browse
