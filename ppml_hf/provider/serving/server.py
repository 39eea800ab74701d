"""The query API on a port, with or without a page in front of it."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from ppml_hf.provider.serving.calls import call_checks
from ppml_hf.provider.serving.limits import BodyLimit
from ppml_hf.provider.serving.service import MOST_WAITING, ROUTES, Service
from ppml_hf.public.errors import PpmlError, argument


def theme() -> Any:
    """System fonts, so that the page asks no third party for anything, and colours with a contrast of 4.5:1."""
    return gr.themes.Base(primary_hue="teal", font=["system-ui", "sans-serif"], font_mono=["monospace"]).set(
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_300",
        block_title_text_color="*neutral_600",
        input_placeholder_color="*neutral_600",
        input_placeholder_color_dark="*neutral_300",
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_dark="*primary_700",
        button_primary_background_fill_hover="*primary_800",
        button_primary_background_fill_hover_dark="*primary_800",
    )


def serve(
    service: Service,
    host: str = "127.0.0.1",
    port: int | None = None,
    auth: object = None,
    draw_page: Callable[[], None] | None = None,
    css: str | None = None,
) -> None:
    """Print the address, and serve until stopped. `auth` is Gradio's."""
    with gr.Blocks(title="ppml-hf", analytics_enabled=False) as app:
        if draw_page:
            draw_page()
        for name, route in ROUTES.items():
            gr.api(MethodType(route, service), api_name=name, concurrency_limit=None)
    try:
        _, url, _ = app.queue(max_size=MOST_WAITING, api_open=True).launch(
            server_name=host,
            server_port=port,
            auth=auth,
            app_kwargs={"middleware": [Middleware(BodyLimit)], **call_checks()},
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            share=False,
            quiet=True,
            prevent_thread_lock=True,
            theme=theme(),
            css=css,
        )
    except OSError as error:
        if "empty port" not in str(error):
            raise
        raise PpmlError(f"The port is already in use. Choose another with {argument('port')}.") from None
    print(f"Serving {service.descriptor or 'tables'} on {url}", flush=True)
    app.block_thread()
