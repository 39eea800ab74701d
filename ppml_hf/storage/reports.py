"""A report as one web page that needs no other file and runs no script, and its figures and tables as files.

All of its text is escaped. No table is ever cut off: one that is too wide for A4 is parted into several, and one that
is too wide for a screen shows each row as a block.
"""

import base64
import copy
import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from ppml_hf.models.predictions import csv_bytes

COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf")
SUMMARY, METHODS = "Summary", "Methods"  # the titles of the sections to which a study adds what only it knows

# Widths are in ems of a table's font, which report.html sets.
LETTER, PADDING = 0.64, 1.0  # a digit of the widest usual font, and what a cell has beside its text
BOLD_LETTER = 0.74  # a header's, in that font
PAPER = 54  # A4 within its margins
SCREENS = {320: 22, 360: 25, 390: 28, 430: 31, 600: 44, 740: PAPER}  # by width in pixels
# In letters: the longest figure, the longest word that is never broken, and the room that a column of sentences gets.
LONGEST_FIGURE, LONGEST_WORD, SENTENCE = 32, 13, 18
LONGEST_LABEL = 40  # in a figure
FIELD_NAME = re.compile(r"`([\w: ]+)`")  # as sentences have it that a terminal shows too


@dataclass(frozen=True)
class Section:
    """Its parts are shown in this order. A row of one cell is a heading for the rows below it."""

    title: str
    text: Sequence[str] = ()
    header: Sequence[object] = ()
    rows: Sequence[Sequence[object]] = ()
    figure: Any = None  # of matplotlib
    legend: Sequence[tuple[str, str]] = ()  # names and colours. The page's fonts have every script, unlike a figure's
    code: str = ""
    after: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)  # named sentences, which come before all else
    figure_first: bool = False  # before the table


@dataclass(frozen=True)
class _TableColumn:
    place: int
    name: str
    has_figures: bool
    has_short_words: bool  # in its name, which is then never broken inside a word
    narrow: float  # its width where cells break between words
    wide: float  # and where no figure breaks


@dataclass(frozen=True)
class _Table:
    columns: Sequence[_TableColumn]

    @property
    def screen(self) -> int:
        """The narrowest of the SCREENS that it fits."""
        width = sum(column.narrow + PADDING for column in self.columns)
        return min((pixels for pixels, room in SCREENS.items() if width <= room), default=max(SCREENS))


def _column(section: Section, place: int) -> _TableColumn:
    name, cells = str(section.header[place]), [str(row[place]) for row in section.rows if len(row) > 1]
    longest = max(map(len, cells), default=0)
    has_figures = place > 0 and longest <= LONGEST_FIGURE and any(re.match(r"\W*\d", cell) for cell in cells)
    in_name, unbroken = _longest_word([name]), _longest_word(cells) if has_figures else longest
    narrow = max(min(in_name, LONGEST_WORD) * BOLD_LETTER, min(unbroken, LONGEST_WORD) * LETTER)
    wide = max(narrow, (longest if has_figures else min(longest, SENTENCE)) * LETTER)
    return _TableColumn(place, name, has_figures, in_name <= LONGEST_WORD, round(narrow, 1), round(wide, 1))


def _longest_word(texts: Sequence[str]) -> int:
    return max((len(word) for text in texts for word in text.split()), default=1)


def _tables(section: Section) -> list[_Table]:
    """The section's table in as many parts as paper needs. Each begins with the first column."""
    if not section.rows:
        return []
    first, *others = (_column(section, place) for place in range(len(section.header)))
    parts = [[first]]
    for column in others:
        if sum(placed.wide + PADDING for placed in (*parts[-1], column)) > PAPER:
            parts.append([first])
        parts[-1].append(column)
    return [_Table(part) for part in parts]


def page(kind: str, headline: str, sections: Sequence[Section]) -> str:
    from jinja2 import Environment

    source = (files(__package__) / "report.html").read_text("utf-8")
    template = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    tools = {"screens": SCREENS, "field_name": FIELD_NAME, "tables": _tables, "data_url": _data_url}
    return template.render(kind=kind, headline=headline, sections=sections, **tools)


def _data_url(figure: Any) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def attachments(sections: Sequence[Section]) -> dict[str, bytes]:
    """Each figure as `figures/NAME.svg`, and each table as `tables/NAME.csv`. The name comes from its title."""
    found: dict[str, bytes] = {}

    def add(pattern: str, title: str, content: bytes) -> None:
        stem = "_".join(re.findall("[a-z0-9]+", title.lower()))[:60] or "untitled"
        names = (pattern.format(stem if count == 1 else f"{stem}_{count}") for count in range(1, len(found) + 2))
        found[next(name for name in names if name not in found)] = content

    for section in sections:
        if section.figure:
            add("figures/{}.svg", section.title, _svg(section))
        if section.rows:
            rows = ([*row, *[""] * (len(section.header) - len(row))] for row in section.rows)
            add("tables/{}.csv", section.title, csv_bytes(map(str, section.header), rows))
    return found


def _svg(section: Section) -> bytes:
    """With its legend, and with text that stays text: a journal can set it, and any script shows."""
    from matplotlib import rc_context
    from matplotlib.lines import Line2D

    figure, picture = copy.deepcopy(section.figure), io.BytesIO()
    if section.legend:
        lines = [Line2D([], [], color=colour) for _, colour in section.legend]
        names = [_printable(name) for name, _ in section.legend]
        for text in figure.legend(lines, names, loc="outside lower center", ncols=2, frameon=False).get_texts():
            text.set_parse_math(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ppml-hf"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def figure_label(text: str, instead: str) -> str:
    """A user's text for a figure, whose font has only the Latin, Greek and Cyrillic scripts and the usual signs."""
    shown = _printable(text)
    return shown if re.fullmatch(r"[\x20-\u04ff\u2010-\u2026−≤≥]*", shown) else instead


def _printable(text: str) -> str:
    """Short, and without the control characters that XML forbids."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"
