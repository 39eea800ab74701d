"""The page's tabs. Each is a template with its scripts; Gradio gives the frame, the login and the API."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import gradio as gr

from ppml_hf.data.pictures.pixels import data_url
from ppml_hf.errors import PpmlError, listing
from ppml_hf.serving import wire
from ppml_hf.serving.provider.service import Line, Service
from ppml_hf.workflows.space.assets import EXAMPLES, PRESETS, asset, render, script
from ppml_hf.workflows.space.calculator import calculator_of, card_of
from ppml_hf.workflows.space.demo_key import DEMO_KEY_ID, DEMO_KEY_TEXT
from ppml_hf.workflows.space.runs import Simulation

PICTURE_SCRIPTS = ("cipher", "resize", "containers", "png", "pictures")
TABLE_SCRIPTS = ("csv", "cells", "rows", "calculator")
MOST_SIMULATIONS = 8  # runs that wait at once. They have a line of their own, so that they never hold up a query
MOST_KEPT = 512  # simulations, of a few kilobytes each


class Slider(NamedTuple):
    low: float
    high: float
    step: float
    first: float

    def admits(self, value: Any) -> bool:
        return type(value) in (int, type(self.step)) and self.low <= value <= self.high

    def __str__(self) -> str:
        return f"a number from {self.low} to {self.high}"


class Choice(NamedTuple):
    titles: dict[str, str]  # by value. The first is chosen at first

    def admits(self, value: Any) -> bool:
        return isinstance(value, str) and value in self.titles

    def __str__(self) -> str:
        return f"one of {listing(self.titles)}"


Settings = Mapping[str, Slider | Choice]
TABLE_SETTINGS: Settings = {
    "epsilon": Slider(0.1, 16, 0.1, 1),
    "spend": Choice({"one": "on one column of each row", "split": "evenly on all columns"}),
}
STUDY_SETTINGS: Settings = {
    "sites": Slider(2, 30, 1, 10),
    "people": Slider(20, 500, 10, 50),
    "epsilon": Slider(0.1, 8, 0.1, 1),
}


def draw_page(service: Service, has_login: bool = False) -> None:
    tabs: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {}
    if service.vit and (model := service.picture_facts):
        shared = {"model": model, "examples": EXAMPLES}
        key = DEMO_KEY_TEXT if model["key_id"] == DEMO_KEY_ID else ""
        query = {"classes": service.vit.classes, "demo_key": key, "rebuilt": data_url(asset("rebuilt.png"))}
        tabs["query"] = (*PICTURE_SCRIPTS, "query"), shared | query
        tabs["explore"] = (*PICTURE_SCRIPTS, "explore"), shared | {"presets": PRESETS}
    calculator = service.tables and calculator_of(service.tables)
    if service.tables:
        values = {"model": service.tables, "calculator": calculator, **card_of(service.tables)}
        tabs["predict"] = (*TABLE_SCRIPTS, "predict") if calculator else (), values
    tabs["study"] = ("simulation",), {"settings": STUDY_SETTINGS}
    tabs["tables"] = ("simulation",), {"settings": TABLE_SETTINGS}
    tabs["modes"] = (), {}
    _panel("header", ("header",), {"tabs": list(tabs), "has_login": has_login})
    for name, (scripts, values) in tabs.items():
        _panel(name, scripts, values, element_id=f"{name}-tab")

    simulator = Simulator()
    for name, settings in (("compare_tables", TABLE_SETTINGS), ("simulate_study", STUDY_SETTINGS)):
        _page_route(name, partial(simulator.answer, name, settings))
    text = json.dumps(calculator or {})  # as text, since Gradio takes some dictionaries for files
    _page_route("calculator", lambda request: text)


def _panel(template: str, scripts: tuple[str, ...], values: dict[str, Any], element_id: str | None = None) -> None:
    code = script("state", "controls", "server", *scripts)
    gr.HTML(render(template, **values), js_on_load=code, apply_default_css=False, elem_id=element_id)


def _page_route(name: str, answer: Callable[..., Any]) -> None:
    def reply(request: Any) -> wire.Reply:
        return wire.reply(lambda: answer(request))

    gr.api(reply, api_name=name, api_visibility="undocumented", concurrency_limit=None)


class Simulator:
    """Each request adds one run to its simulation, in turn with other visitors. A finished one waits for nobody."""

    def __init__(self) -> None:
        self._line = Line(MOST_SIMULATIONS)
        self._kept: dict[tuple[object, ...], Simulation] = {}  # only the line's thread changes it

    def answer(self, route: str, settings: Settings, request: Any) -> dict[str, object]:
        given = request if isinstance(request, dict) else {}
        for name, setting in settings.items():
            if not setting.admits(given.get(name)):
                raise PpmlError(f"Send `{name}`, {setting}.")
        values = tuple(given[name] for name in settings)
        simulation = self._kept.get((route, values))
        if simulation is None or not simulation.is_finished:
            simulation = self._line.in_turn(partial(self._advanced, route, values))
        return simulation.shown()

    def _advanced(self, route: str, values: tuple[object, ...]) -> Simulation:
        from ppml_hf.workflows.space import simulations  # the owner's code, which a server loads only for these demos

        if (route, values) not in self._kept:
            if len(self._kept) == MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[route, values] = getattr(simulations, route)(*values)
        self._kept[route, values].advance()
        return self._kept[route, values]
