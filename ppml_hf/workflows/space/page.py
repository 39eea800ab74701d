"""The demo page."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import gradio as gr
import numpy as np
from jinja2 import Environment

from ppml_hf.owner.tables.sanitize import sanitize_rows
from ppml_hf.provider.serving.service import Service
from ppml_hf.public import protection
from ppml_hf.public.pictures.pixels import data_url, plain_pixels, sample_photographs
from ppml_hf.public.tables.mechanism import Mechanism
from ppml_hf.workflows.demos.tables import example_table
from ppml_hf.workflows.table1.rows import ROWS

SHOWN_ROWS = 6
CREDIT = "Example photographs by danielbuechele and vultilion (CC BY 2.0), as scikit-learn ships them."


def asset(name: str) -> bytes:
    return (files(__package__) / name).read_bytes()


def _script(name: str) -> str:
    return "\n".join(asset(part).decode() for part in ("cipher.js", "canvas.js", name))


def draw_page(service: Service, demo_key: str = "") -> None:
    panels: Any = Environment(autoescape=True).from_string(asset("panels.html").decode()).module
    examples = {name: data_url(plain_pixels(image, 224)) for name, image in sample_photographs().items()}

    def panel(html: str, script: str | None, *functions: Callable[..., Any]) -> None:
        gr.HTML(
            str(html), js_on_load=script and _script(script), server_functions=list(functions), apply_default_css=False
        )

    def classify_picture(request: Any) -> Any:  # Gradio marks the function, which a method does not allow
        return service.classify_picture(request)

    if service.vit and service.descriptor:
        gr.Markdown("# ppml-hf\nAsk a Vision Transformer about a picture that your browser permutes first.")
        with gr.Tab("Query"):
            html = panels.query(examples, service.descriptor.key_id, demo_key, protection, service.vit.adapted)
            panel(html, "query.js", classify_picture)
        with gr.Tab("Explore"):
            panel(panels.explore(examples, [row for row in ROWS if row.paper]), "explore.js")
        with gr.Tab("Tables"):
            _tables_tab(service)
        panel(panels.audit(data_url(asset("rebuilt.png"))), None)
        gr.Markdown(f"<small>{CREDIT}</small>")
    else:
        gr.Markdown("# ppml-hf\nAsk about table rows that you noise at home first.")
        _tables_tab(service)


def _tables_tab(service: Service) -> None:
    rows, schema = example_table()
    rows = rows.take(np.arange(SHOWN_ROWS))
    labels = [schema.classes[number] for number in np.asarray(rows.labels)]

    def frame(features: Any) -> Any:
        table = features.to_pandas().round(3).assign(**{schema.label: labels})
        return table.rename(columns={column.name: f"{column.name} *" for column in schema.sensitive})

    def noised(epsilon: float, spend: str) -> tuple[Any, str]:
        mechanism = Mechanism(schema, epsilon, spend)
        released, order = sanitize_rows(rows, mechanism)
        noise = "; ".join(f"{column.name} {mechanism.describe(column)}" for column in schema.sensitive)
        return frame(released.take(np.argsort(order)).features), f"Noise: {noise}."

    gr.Markdown(
        f"{protection.TABLES} A star marks a sensitive column. "
        "These rows are public (Wolberg, Street and Mangasarian's breast cancer table), so the "
        "server noises them here and keeps their order. `ppml-hf table sanitize` runs at home, and shuffles."
    )
    with gr.Row():
        epsilon = gr.Slider(0.1, 16, 4, step=0.1, label="ε per row", info="Smaller protects more.")
        spend = gr.Radio(["split", "one"], value="split", label="Spend", info="On all sensitive columns, or on one.")
    first, noise = noised(4, "split")
    gr.Dataframe(frame(rows.features), label="Before: stays with the owner", interactive=False)
    after = gr.Dataframe(first, label="After: what the provider receives", interactive=False)
    note = gr.Markdown(noise)
    gr.on(
        [epsilon.change, spend.change],
        noised,
        [epsilon, spend],
        [after, note],
        api_visibility="private",
        show_progress="hidden",
        trigger_mode="always_last",
    )
    if service.tables:
        gr.Markdown("This server answers `ppml-hf table predict rows.csv --server URL --schema SCHEMA --epsilon E`.")
