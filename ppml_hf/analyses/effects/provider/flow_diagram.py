"""The flow of people through a study's criteria and into its analyses, as a figure, a table and a CSV file."""

from dataclasses import dataclass
from typing import Any, Literal

from ppml_hf.analyses.effects.flow import CLEAR, People
from ppml_hf.analyses.effects.plan import Plan
from ppml_hf.analyses.effects.planner import Estimate, Paper
from ppml_hf.analyses.regression.wording import in_words, with_noise
from ppml_hf.data.tables.criteria import criteria_in_words
from ppml_hf.models.predictions import csv_bytes
from ppml_hf.storage.reports import Section, figure_label

LINE, MARGIN = 0.19, 0.13  # inches: a line of text, and what lies above and below a box's lines
WIDTH, SIDE = 6.5, 1.2  # inches: the figure, and where a box beside the main line begins


@dataclass(frozen=True)
class Count:
    kind: Literal["everyone", "left out", "included", "analysed", "events"]
    label: str
    people: People
    analysis: str = ""
    short_label: str = ""  # for the figure, where the label has a user's text

    @property
    def in_words(self) -> str:
        if self.kind == "left out" and not self.people.stands_out:
            most = round(max(self.people.count, 0) + 2 * self.people.noise)
            return f"none, or up to {most:,}" if most else "none"
        return with_noise(max(self.people.count, 0), self.people.noise, 0)


def counts_of(paper: Paper, plan: Plan) -> list[Count]:
    left_out = []
    for number, (criterion, people) in enumerate(zip(plan.sources[0].criteria, paper.left_out, strict=True), 1):
        short = figure_label(str(criterion), f"criterion {number} holds")
        left_out.append(Count("left out", f"left out unless {criterion}", people, "", f"left out unless {short}"))
    counts = [Count("included" if left_out else "everyone", "included" if left_out else "everyone", paper.included)]
    if left_out:
        noise = (paper.included.noise**2 + sum(count.people.noise**2 for count in left_out)) ** 0.5
        everyone = People(paper.included.count + sum(count.people.shown for count in left_out), noise)
        counts = [Count("everyone", "everyone", everyone), *left_out, *counts]
    return [*counts, *(count for estimate in paper.estimates for count in _of_analysis(estimate))]


def _of_analysis(estimate: Estimate) -> list[Count]:
    estimand, turnout = estimate.estimand, estimate.turnout
    by_criteria, by_cells = turnout.left_out
    counts = []
    if estimand.criteria:
        label = f"left out unless {criteria_in_words(estimand.criteria)}"
        counts.append(Count("left out", label, by_criteria, estimand.name, "left out by its own criteria"))
    needed = in_words([criterion.column.shown_name for criterion in estimand.known], "or")
    counts.append(Count("left out", f"left out for a missing {needed}", by_cells, estimand.name, "with missing values"))
    counts.append(Count("analysed", "analysed", turnout.staying, estimand.name))
    if estimand.schema.outcome.type != "number":
        counts.append(Count("events", "of whom had the event", turnout.events, estimand.name))
    return counts


def flow_csv(counts: list[Count]) -> bytes:
    """A count that may be noise alone is 0, as in the diagram, and `noisy count` has it as it was measured."""
    lines = []
    for count in counts:
        people = count.people
        shown = people.shown if count.kind == "left out" else max(round(people.count), 0)
        lines.append([count.analysis, count.kind, count.label, shown, people.count, people.noise])
    return csv_bytes(["analysis", "step", "who", "people", "noisy count", "noise"], lines)


def flow_section(counts: list[Count]) -> Section:
    rows: list[tuple[str, ...]] = []
    for place, count in enumerate(counts):
        if count.analysis and count.analysis != counts[place - 1].analysis:
            rows.append((f"analysis: {count.analysis}",))
        rows.append((count.label, count.in_words))
    text = (
        "Noisy counts of people, starting from everyone whose outcome is recorded. After ± stands one standard "
        "deviation of the noise. Someone is counted at the first criterion that leaves none of their records. Fewer "
        f"than {CLEAR} deviations cannot be told from nobody, and are not taken off."
    )
    return Section("Flow diagram", [text], ("", "people"), rows, _figure(counts), figure_first=True)


def _boxes(counts: list[Count]) -> list[tuple[bool, list[str]]]:
    """Whether each lies on the main line, and its lines of text."""
    boxes: list[tuple[bool, list[str]]] = []
    analyses = list(dict.fromkeys(count.analysis for count in counts if count.analysis))
    for count in (count for count in counts if not count.analysis):
        boxes.append((count.kind != "left out", [f"{count.short_label or count.label}: {count.in_words}"]))
    for number, name in enumerate(analyses, 1):
        its = {count.kind: count for count in counts if count.analysis == name}
        lines = [f"{figure_label(name, f'analysis {number}')}: {its['analysed'].in_words} analysed"]
        if "events" in its:
            lines[0] += f", {its['events'].in_words} with the event"
        left_out = (c for c in counts if c.analysis == name and c.kind == "left out" and c.people.stands_out)
        boxes.append((False, [*lines, *(f"without {c.in_words} {c.short_label}" for c in left_out)]))
    return boxes


def _figure(counts: list[Count]) -> Any:
    from matplotlib.figure import Figure

    boxes = _boxes(counts)
    heights = [len(lines) * LINE + 2 * MARGIN for _, lines in boxes]
    figure = Figure(figsize=(WIDTH, sum(heights)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(sum(heights), 0))
    axes.set_axis_off()
    middles = [sum(heights[:place]) + height / 2 for place, height in enumerate(heights)]
    axes.plot([SIDE / 2] * 2, [middles[0], middles[-1]], color="grey", linewidth=1)
    for (is_main, lines), middle in zip(boxes, middles, strict=True):
        if not is_main:
            arrow = {"arrowstyle": "->", "color": "grey", "shrinkA": 0, "shrinkB": 5}
            axes.annotate("", (SIDE, middle), (SIDE / 2, middle), arrowprops=arrow)
        frame = {"boxstyle": "square,pad=0.45", "facecolor": "#e3eef7" if is_main else "white", "edgecolor": "grey"}
        left = MARGIN if is_main else SIDE
        axes.text(left, middle, "\n".join(lines), va="center", fontsize=9, bbox=frame, parse_math=False)
    return figure
