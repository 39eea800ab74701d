"""The page that every report shares: nothing is cut off on paper or on a phone, and its parts are also files."""

import io
from xml.etree import ElementTree

import pandas as pd
import pytest
from matplotlib.figure import Figure

from ppml_hf.storage.reports import Section, attachments, page
from tests.support.browser import browsers

A4 = 680  # pixels within the margins
INTERVAL = "0.94 (0.61 to 1.45)"
LONG_NAME = "concentration_of_the_marker_in_serum_at_the_first_visit_after_surgery"
SECTIONS = [
    Section(LONG_NAME, [LONG_NAME], facts={"Question": LONG_NAME}, code=LONG_NAME * 3),
    Section(
        "Effects",
        header=("term", "compares", "odds ratio (95% interval)"),
        rows=[(LONG_NAME, "per 10 years, at the reference of the stage; capped at 31 and 88", INTERVAL)],
    ),
    Section("Table 1", header=("", "all", LONG_NAME, "年齢" * 9), rows=[("age",), ("median", *["12,345 ± 120"] * 3)]),
    Section("Plan", header=("", "budget", "women"), rows=[(f"{LONG_NAME} " * 3, "9%", 7)]),
    Section("Confusion", header=("true", *(f"class {n}" for n in range(30))), rows=[("class 0", *[1234] * 30)]),
]
# The right edge of all text, and the most lines that any figure of a table takes.
MEASURE = """() => {
  const range = new Range();
  const boxes = (node) => (range.selectNodeContents(node), [...range.getClientRects()]);
  return {
    right: Math.max(...boxes(document.body).map((box) => box.right)),
    lines: Math.max(...[...document.querySelectorAll("td.figure")].map((cell) => boxes(cell).length)),
  };
}"""
LINES = "(node) => { const range = new Range(); range.selectNodeContents(node); return range.getClientRects().length; }"


@pytest.mark.slow
def test_no_figure_is_cut_off_on_a4_or_on_a_phone():
    with browsers() as browser:
        tab = browser("chromium").new_page()
        tab.set_content(page("study", LONG_NAME, SECTIONS))
        for media, width in [("print", A4), *(("screen", width) for width in (320, 360, 390, 430, 600, 740, 940))]:
            tab.emulate_media(media=media)
            tab.set_viewport_size({"width": width, "height": 800})
            measured = tab.evaluate(MEASURE)
            assert measured["right"] <= width, (media, width)
            assert measured["lines"] <= (1 if media == "print" else 3), (media, width)
            assert tab.get_by_text(INTERVAL).is_visible()
            assert tab.get_by_text("1234").count() == 30
            for word in ("budget", "women"):
                assert tab.get_by_text(word).evaluate(LINES) <= 1, (media, width)


def test_a_field_between_backticks_is_set_as_code_and_markup_stays_text():
    text = page("", "", [Section("", ["Set `min_sites`, and not `<b>`."])])
    assert "Set <code>min_sites</code>, and not `&lt;b&gt;`." in text


def test_each_figure_is_a_vector_file_and_each_table_a_csv_file():
    figure, name = Figure(layout="constrained"), "<b>$年齢$\x00"
    figure.subplots().plot([0, 1])
    sections = [
        Section("../Kaplan–Meier by 年齢", figure=figure, legend=[(name, "red")]),
        Section("Kaplan–Meier by 性別", header=("group", "at risk"), rows=[("heading",), ("=1+1", 7)], figure=figure),
    ]
    files = attachments(sections)
    assert list(files) == ["figures/kaplan_meier_by.svg", "figures/kaplan_meier_by_2.svg", "tables/kaplan_meier_by.csv"]
    assert "<b>$年齢$" in "".join(ElementTree.fromstring(files["figures/kaplan_meier_by.svg"]).itertext())
    assert pd.read_csv(io.BytesIO(files["tables/kaplan_meier_by.csv"])).group.tolist() == ["heading", "'=1+1"]
    assert attachments(sections) == files
