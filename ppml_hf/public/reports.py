"""A report as one web page that needs no other file and runs no script. All of its text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf")
WORDY = 45  # characters, from which a cell is a sentence and its column is set flush left


@dataclass(frozen=True)
class Section:
    """Its parts are shown in this order."""

    title: str
    text: Sequence[str] = ()
    header: Sequence[object] = ()
    rows: Sequence[Sequence[object]] = ()
    figure: Any = None  # of matplotlib
    legend: Sequence[tuple[str, str]] = ()  # names and colours. The page's fonts have every script, unlike a figure's
    code: str = ""
    after: Sequence[str] = ()

    @property
    def wordy(self) -> set[int]:
        return {place for row in self.rows for place, cell in enumerate(row) if len(str(cell)) > WORDY}


def page(kind: str, headline: str, sections: Sequence[Section]) -> str:
    from jinja2 import Environment

    template = Environment(autoescape=True).from_string((files(__package__) / "report.html").read_text("utf-8"))
    return template.render(kind=kind, headline=headline, sections=sections, data_url=_data_url)


def _data_url(figure: Any) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
