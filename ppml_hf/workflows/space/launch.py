"""Starting the app."""

import hashlib

from ppml_hf.owner.encrypted.adapt import adapt
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.provider.serving.address import check_address
from ppml_hf.provider.serving.server import serve
from ppml_hf.provider.serving.service import Service
from ppml_hf.public import wire
from ppml_hf.public.encrypted.descriptor import Geometry
from ppml_hf.public.models.vit import Vit
from ppml_hf.public.storage.locations import STOCK_MODEL
from ppml_hf.workflows.space.page import asset, draw_page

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
    check_address(host, port)
    auth = auth or wire.login()
    if model or table_model:
        service = Service.load(model, table_model)
    else:
        service = Service(adapt(Vit.load(STOCK_MODEL), DEMO_KEY).for_inference())
    demo_key = DEMO_KEY.to_text() if service.descriptor == DEMO_KEY.descriptor else ""
    serve(service, host, port, auth, lambda: draw_page(service, demo_key), css=asset("style.css").decode())
