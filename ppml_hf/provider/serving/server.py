"""The query API on a port, with or without a page in front of it."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from ppml_hf.provider.serving.limits import BodyLimit
from ppml_hf.provider.serving.service import MOST_WAITING, ROUTES, Service
from ppml_hf.public import wire


def serve(
    service: Service,
    host: str = "127.0.0.1",
    port: int | None = None,
    auth: object = None,
    draw_page: Callable[[], None] | None = None,
    **looks: Any,
) -> None:
    """Print the address, and serve until stopped. `looks` are Gradio's `css` and `theme`."""
    with gr.Blocks(title="ppml-hf", analytics_enabled=False) as app:
        if draw_page:
            draw_page()
        for name, route in ROUTES.items():
            gr.api(MethodType(route, service), api_name=name, concurrency_limit=None)
    # System fonts, so that the page asks no third party for anything.
    theme = gr.themes.Base(primary_hue="teal", font=["system-ui", "sans-serif"], font_mono=["monospace"])
    _, url, _ = app.queue(max_size=MOST_WAITING, api_open=True).launch(
        server_name=host,
        server_port=port,
        auth=auth or wire.login(),
        app_kwargs={"middleware": [Middleware(BodyLimit)]},
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
        **{"theme": theme} | looks,
    )
    print(f"Serving {service.descriptor or 'tables'} on {url}", flush=True)
    app.block_thread()
