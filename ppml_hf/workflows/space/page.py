"""The page's tabs. Each is a template with its scripts; Gradio gives the frame, the login and the API."""

from typing import Any

import gradio as gr

from ppml_hf.provider.serving.line import Line
from ppml_hf.provider.serving.service import Service
from ppml_hf.public import wire
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.noised_rows.mechanism import SPENDS
from ppml_hf.public.pictures.pixels import data_url
from ppml_hf.workflows.space.demo_key import DEMO_KEY_ID, DEMO_KEY_TEXT
from ppml_hf.workflows.space.examples import EXAMPLES
from ppml_hf.workflows.space.markup import asset, render, script
from ppml_hf.workflows.space.presets import PRESETS

PICTURE_SCRIPTS = ("cipher", "resize", "containers", "png", "pictures")
LOWEST_EPSILON, HIGHEST_EPSILON = 0.1, 16
MOST_COMPARISONS = 4  # that wait at once. They have a line of their own, so that they never hold up a query


def draw_page(service: Service, has_login: bool = False) -> None:
    _panel("header", has_login=has_login)
    if service.vit and (model := service.picture_facts):
        with gr.Tab("Query"):
            _panel(
                "query",
                (*PICTURE_SCRIPTS, "server", "query"),
                model=model,
                classes=service.vit.classes,
                demo_key=DEMO_KEY_TEXT if model["key_id"] == DEMO_KEY_ID else "",
                examples=EXAMPLES,
                rebuilt=data_url(asset("rebuilt.png")),
            )
        with gr.Tab("Explore"):
            _panel("explore", (*PICTURE_SCRIPTS, "explore"), examples=EXAMPLES, presets=PRESETS)
    with gr.Tab("Tables"):
        if service.tables:
            _panel("table_model", schema=service.tables.schema.published(), protects=service.tables.protection)
        _panel("tables", ("server", "tables"), lowest=LOWEST_EPSILON, highest=HIGHEST_EPSILON)
    with gr.Tab("Modes"):
        _panel("modes")
    line = Line(MOST_COMPARISONS)

    def compare_tables(request: Any) -> wire.Reply:
        return wire.reply(lambda: line.in_turn(lambda: _comparison(request)))

    gr.api(compare_tables, api_visibility="undocumented", concurrency_limit=None)


def _panel(template: str, scripts: tuple[str, ...] = (), **values: Any) -> None:
    code = script("state", "controls", *scripts) if scripts else None
    gr.HTML(render(template, **values), js_on_load=code, apply_default_css=False)


def _comparison(request: Any) -> str:
    fields = request if isinstance(request, dict) else {}
    epsilon, spend = fields.get("epsilon", 0), fields.get("spend", "")
    if type(epsilon) not in (int, float) or not LOWEST_EPSILON <= epsilon <= HIGHEST_EPSILON or spend not in [*SPENDS]:
        raise PpmlError(f"Send an `epsilon` from {LOWEST_EPSILON} to {HIGHEST_EPSILON}, and a `spend` of split or one.")
    # The owner's code, which a server loads only once a visitor opens this demo.
    from ppml_hf.workflows.space.comparison import REPEATS, SCHEMA, compare

    return render("comparison", comparison=compare(epsilon, spend), schema=SCHEMA, repeats=REPEATS)
