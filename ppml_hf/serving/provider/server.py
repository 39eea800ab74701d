"""The query API on a port, with or without a page in front of it."""

from collections.abc import Callable
from types import MethodType

import gradio as gr

from ppml_hf.errors import PpmlError, argument
from ppml_hf.serving.provider.guards import app_guards
from ppml_hf.serving.provider.service import MOST_WAITING, ROUTES, Service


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
            app_kwargs=app_guards(),
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            share=False,
            quiet=True,
            prevent_thread_lock=True,
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),  # no third party's fonts
            css=css,
        )
    except OSError as error:
        if "empty port" not in str(error):
            raise
        raise PpmlError(f"The port is already in use. Choose another with {argument('port')}.") from None
    print(f"Serving {service.descriptor or 'tables'} on {url}", flush=True)
    app.block_thread()
