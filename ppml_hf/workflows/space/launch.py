"""Starting the app."""

from ppml_hf.provider.serving.address import check_address
from ppml_hf.provider.serving.server import serve
from ppml_hf.provider.serving.service import Service
from ppml_hf.public import wire
from ppml_hf.workflows.space.markup import asset
from ppml_hf.workflows.space.page import draw_page


def launch(
    model: str | None = None,
    table_model: str | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    auth: object = None,
) -> None:
    """Serve until stopped. `auth` is Gradio's; by default it is the login in PPML_HF_AUTH, if any."""
    check_address(host, port)
    auth = auth or wire.login()
    if model or table_model:
        service = Service.load(model, table_model)
    else:
        from ppml_hf.workflows.space.demo_model import demo_model  # the owner's code, which only the demo needs

        service = Service(demo_model())
    serve(service, host, port, auth, lambda: draw_page(service, bool(auth)), css=asset("style.css").decode())
