"""What every report shares: choices, terms, links, and fitting a phone and paper."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import l2d2c_sim
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.glossary import terms_in
from l2d2c_sim.report.page.parts import Chapter, Figure, Links, Menu, Page, Table, Variant
from l2d2c_sim.report.page.web import render

CURVES = Figure(
    "curves",
    "Curves",
    "Of nobody.",
    [{"name": "ICR", "y": [0, 0]}],
    style.layout(300, xaxis=style.axis("Slot"), yaxis=style.axis("Height")),
    menus=[
        Menu("agent", {agent: f"agent {agent}" for agent in range(3)}, 1),
        Menu("task", {"all": "all", 7: "<seven>"}, "all"),
    ],
    variants=[
        *(Variant({"agent": n}, [{"y": [n, n + 1]}], title=f"Agent {n}") for n in range(3)),
        Variant({"agent": 2, "task": 7}, [{"y": [2, 7]}], caption="Of both."),
        Variant({"task": 7}, layout={"yaxis": {"range": [0, 7]}}),
    ],
)
WIDE = Table(
    "Wide", ["MTR", *["A column"] * 15], [[Links({"<b>": "#section-1"}), *["123,456.78 ± 9"] * 15]] * 60
)


def page(*parts, **more):
    return Page("A page", [("Final ICR", "3")], [Chapter("All", parts)], "Learner: surrogate", True, **more)


def test_choices_pick_traces_layout_and_words():
    assert [trace["y"] for trace in CURVES.chosen().data] == [[0, 0], [1, 2]]
    both = CURVES.chosen(agent=2, task=7)
    assert [trace["y"] for trace in both.data] == [[0, 0], [2, 3], [2, 7]]
    assert (both.title, both.caption) == ("Agent 2", "Of both.")
    assert both.layout["yaxis"] == style.axis("Height", range=[0, 7])


def test_an_unknown_choice_or_value_is_refused_with_those_that_exist():
    with pytest.raises(BadInput, match=r"no choice 'seed'.*Its choices are: agent, task"):
        CURVES.chosen(seed=1)
    with pytest.raises(BadInput, match=r"no agent 3. It has: 0, 1, 2"):
        CURVES.chosen(agent=3)


def test_what_500_variants_share_is_stored_once():
    x = list(range(1000, 2000))
    many = replace(CURVES, variants=[Variant({"agent": n}, [{"x": x, "y": [n]}]) for n in range(500)])
    assert len(render(page(many))) - len(render(page(CURVES))) < 500 * 70


def test_terms_are_found_as_whole_words_and_not_in_keys():
    found = terms_in(["Masks adopted, by MTR", "protocol.hubs: 2", "A TASK in figures/icr.csv", "pa"])
    assert [term.name for term in found] == ["MTR", "mask", "adoption"]
    assert [term.name for term in CURVES.terms] == ["ICR", "slot"]


def test_every_kind_of_message_is_a_term():
    sources = (path.read_text() for path in Path(l2d2c_sim.__file__).parent.rglob("*.py"))
    names = {name for text in sources for name in re.findall(r"^class ([A-Z]+)\(.*tag=", text, re.MULTILINE)}
    assert len(names) > 20
    assert {term.name for term in terms_in(names)} >= names


def test_an_abbreviation_is_spelt_out_once_in_each_section_and_a_tap_away_after_that():
    twice = replace(page(), sections=[Chapter("A", [WIDE, WIDE]), Chapter("B", [WIDE])])
    html = render(twice)
    assert html.count("<dfn>MTR</dfn>: mask transfer") == 3
    assert re.sub("<details>.*?</details>", "", html, flags=re.DOTALL).count("<dfn>MTR</dfn>") == 2
    assert "<dfn>ICR</dfn>" in html.partition("</header>")[0]


@pytest.mark.parametrize(
    ("smallest", "largest", "labels"),
    [
        (2e6, 2e6, ["1.5 MB", "2 MB"]),
        (9e3, 2.1e5, ["10 kB", "20 kB", "50 kB", "100 kB", "200 kB"]),
        (1, 2e12, ["1 B", "1 kB", "1 MB", "1 GB", "1 TB"]),
    ],
)
def test_a_byte_axis_has_a_few_round_ticks(smallest, largest, labels):
    assert style.log_bytes_axis("", smallest, largest)["ticktext"] == labels


def test_the_menus_draw_what_python_chooses(browse):
    report = browse(page(CURVES, WIDE, links=Links({"Up": "#section-1"}), findings=["It <i>worked</i>."]))
    report.check()
    for values in {}, {"agent": 2}, {"agent": 2, "task": 7}, {"agent": 0, "task": "all"}:
        report.choose("curves", **values)
        wanted = CURVES.chosen(**values)
        assert report.drawn("curves") == wanted.data
        assert report.show("curves").locator("h3").inner_text() == wanted.title
        assert report.show("curves").locator(".caption").inner_text() == wanted.caption
        assert (report.layout("curves")["yaxis"]["range"] == [0, 7]) == (values.get("task") == 7)
    assert report.table("Wide")[60][0] == "<b>"


def test_figures_out_of_sight_wait_until_they_are_printed(browse):
    report = browse(page(*(replace(CURVES, id=f"f{n}") for n in range(10))))
    report.show("f0")
    assert report.tab.locator(".js-plotly-plot").count() < 5
    report.tab.pdf()
    assert report.tab.locator(".js-plotly-plot").count() == 10


def test_a_long_legend_and_a_long_label_fit_a_phone_and_leave_room_for_the_plot(browse):
    lines = [{"name": f"group {n}, " + "which has a long name, " * 4, "y": [0, n]} for n in range(8)]
    report = browse(page(Figure("lines", "Lines", "", lines, style.layout(400), label="Learner: one; " * 12)))
    report.check()
    report.check_screen(400)
    assert report.show("lines").locator(".nsewdrag").bounding_box()["height"] > 250


def test_the_checks_notice_a_hidden_row(browse):
    report = browse(page(WIDE))
    report.tab.add_style_tag(content=".scroll { max-height: 300px }")
    with pytest.raises(AssertionError):
        report.check()
