"""Starting the app."""

from functools import partial

from ppml_hf.serving import wire
from ppml_hf.serving.provider.guards import check_address
from ppml_hf.serving.provider.service import Service
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.workflows.space.demo_key import DEMO_KEY_TEXT


def launch(
    model: str | None = None,
    table_model: str | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    auth: object = None,
    no_login: bool = False,
    api_only: bool = False,
) -> None:
    """Serve until stopped. `auth` is Gradio's; by default it is the login in PPML_HF_AUTH, if any."""
    auth = auth or wire.login()
    check_address(host, port, may_be_public=bool(auth) or no_login)
    from ppml_hf.serving.provider.server import serve  # Gradio takes seconds to import
    from ppml_hf.workflows.space.assets import asset
    from ppml_hf.workflows.space.page import draw_page

    service = Service.load(model, table_model) if model or table_model else _demo()
    page = None if api_only else partial(draw_page, service, bool(auth))
    serve(service, host, port, auth, page, css=asset("style.css").decode())


def _demo() -> Service:
    """The stock ViT under a published key, and a model of simulated patients. Only the demo loads the owner's code."""
    from ppml_hf.encrypted.owner.adapting import reorder
    from ppml_hf.encrypted.owner.key import Key
    from ppml_hf.models.pictures.vit import Vit
    from ppml_hf.workflows.space.simulations import demo_table_model

    return Service(reorder(Vit.load(STOCK_MODEL), Key.parse(DEMO_KEY_TEXT)).for_inference(), demo_table_model())
