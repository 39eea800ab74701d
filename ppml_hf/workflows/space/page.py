"""The page's tabs. Each is a template with its scripts; Gradio gives the frame, the login and the API."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import gradio as gr

from ppml_hf.provider.serving.service import Line, Service
from ppml_hf.public import wire
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.pictures.pixels import data_url
from ppml_hf.workflows.space.assets import EXAMPLES, PRESETS, asset, render, script
from ppml_hf.workflows.space.calculator import calculator_of, card_of
from ppml_hf.workflows.space.demo_key import DEMO_KEY_ID, DEMO_KEY_TEXT

PICTURE_SCRIPTS = ("cipher", "resize", "containers", "png", "pictures")
TABLE_SCRIPTS = ("cells", "calculator")
MOST_SIMULATIONS = 8  # that wait at once. They have a line of their own, so that they never hold up a query


class Setting(NamedTuple):
    low: float
    high: float
    step: float
    first: float


TABLE_SETTINGS = {"epsilon": Setting(0.1, 16, 0.1, 1)}
STUDY_SETTINGS = {
    "sites": Setting(2, 30, 1, 10),
    "people": Setting(20, 500, 10, 50),
    "epsilon": Setting(0.1, 8, 0.1, 1),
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
        own = {"model": service.tables, "digest": calculator["digest"] if calculator else "", **card_of(service.tables)}
        tabs["predict"] = (*TABLE_SCRIPTS, "predict") if calculator else (), own
    tabs["study"] = ("simulation",), {"settings": STUDY_SETTINGS}
    tabs["tables"] = ("simulation",), {"settings": TABLE_SETTINGS}
    tabs["modes"] = (), {}
    _panel("header", ("header",), {"tabs": list(tabs), "has_login": has_login})
    for name, (scripts, values) in tabs.items():
        _panel(name, scripts, values, elem_id=f"{name}-tab")

    line = Line(MOST_SIMULATIONS)
    for name, settings in (("compare_tables", TABLE_SETTINGS), ("simulate_study", STUDY_SETTINGS)):
        _page_route(name, lambda request, name=name, own=settings: line.in_turn(lambda: _simulated(name, own, request)))
    text = json.dumps(calculator or {})  # as text, since Gradio takes some dictionaries for files
    _page_route("calculator", lambda request: text)


def _panel(template: str, scripts: tuple[str, ...], values: dict[str, Any], **options: Any) -> None:
    code = script("state", "controls", "server", *scripts)
    gr.HTML(render(template, **values), js_on_load=code, apply_default_css=False, **options)


def _page_route(name: str, answer: Callable[..., Any]) -> None:
    def reply(request: Any) -> wire.Reply:
        return wire.reply(lambda: answer(request))

    gr.api(reply, api_name=name, api_visibility="undocumented", concurrency_limit=None)


def _simulated(name: str, settings: dict[str, Setting], request: Any) -> str:
    given = {field: request.get(field) if isinstance(request, dict) else None for field in settings}
    for field, (low, high, step, _) in settings.items():
        value: Any = given[field]
        if type(value) not in (int, type(step)) or not low <= value <= high:
            raise PpmlError(f"Send `{field}`, a number from {low} to {high}.")
    from ppml_hf.workflows.space import simulations  # the owner's code, which a server loads only for these demos

    return getattr(simulations, name)(**given)
