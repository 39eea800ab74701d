"""Starting the app."""

import hashlib
import os

import gradio as gr
from starlette.middleware import Middleware

from ppml_hf.owner.encrypted.adapt import adapt
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.remote import login
from ppml_hf.provider.serving.limits import BodyLimit
from ppml_hf.provider.serving.service import MOST_WAITING, Service
from ppml_hf.public.encrypted.descriptor import Geometry
from ppml_hf.public.models.hardware import keep_freed_memory
from ppml_hf.public.models.vit import Vit
from ppml_hf.public.reporting import say
from ppml_hf.public.storage.locations import STOCK_MODEL
from ppml_hf.public.tables.models import TableModel
from ppml_hf.workflows.space.page import asset, build_page

# Published on purpose: it lets anyone try the app, and protects nothing.
DEMO_KEY = Key(hashlib.sha256(b"ppml-hf demo key").digest(), Geometry(224, 16, 0, 0))


def launch(
    model: str | None = None,
    table_model: str | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    auth: object = None,
) -> None:
    """Serve until stopped. `auth` is Gradio's; by default it is the login in PPML_HF_AUTH, if any."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    keep_freed_memory()
    tables = TableModel.load(table_model, everything=True) if table_model else None
    vit = Vit.load(model) if model else None if tables else adapt(Vit.load(STOCK_MODEL), DEMO_KEY)
    demo_key = DEMO_KEY.to_text() if vit and vit.descriptor == DEMO_KEY.descriptor else ""
    service = Service(vit.for_inference() if vit else None, tables)
    page = build_page(service, demo_key).queue(max_size=MOST_WAITING, api_open=True)
    _, url, _ = page.launch(
        server_name=host,
        server_port=port,
        auth=auth or login(),
        app_kwargs={"middleware": [Middleware(BodyLimit)]},
        css=asset("style.css").decode(),
        # System fonts, so that the page asks no third party for anything.
        theme=gr.themes.Base(primary_hue="teal", font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
    )
    say(f"Serving {service.descriptor or 'tables'} on {url}", "bold")
    page.block_thread()
