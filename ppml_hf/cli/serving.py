"""Commands for the web app."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.program import run_script
from ppml_hf.cli.startup import keep_freed_memory
from ppml_hf.errors import PpmlError
from ppml_hf.privacy import protection
from ppml_hf.reporting import say, set_progress_hook

app = Typer()
Model = Annotated[
    str | None,
    Option(
        metavar="DIR_OR_ID",
        help="A Vision Transformer (ViT) for encrypted pictures.",
        show_default="a demo: the stock ViT, under a published key",
    ),
]
TableModel = Annotated[
    str | None,
    Option(metavar="DIR_OR_ID", help="A table model, as `pool` writes it. Without --model, it is served alone."),
]


def _require_gradio() -> None:
    if find_spec("gradio") is None:
        raise PpmlError('The app needs Gradio. Install ppml-hf with its extra: pip install ".[space]".')


@app.command()
def serve(
    model: Model = None,
    table_model: TableModel = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="The port to listen on.", show_default="7860")] = None,
    host: Annotated[
        str, Option(help="The address to listen on. Any but this machine's own needs a login.")
    ] = "127.0.0.1",
    no_login: Annotated[
        bool, Option("--no-login", help="Let everyone who reaches --host use the models, and fetch a publishable one.")
    ] = False,
    api_only: Annotated[bool, Option("--api-only", help="Serve the query API without the web page.")] = False,
) -> None:
    """Start the web page and the query API. With PPML_HF_AUTH=user:password set, both ask for that login."""
    _require_gradio()
    if api_only and not (model or table_model):
        raise PpmlError("--api-only serves your own models. Pass --model or --table-model.")
    keep_freed_memory()
    set_progress_hook(None)  # a visitor's demo would draw its bars in this terminal
    from ppml_hf.workflows.space.launch import launch

    launch(model, table_model, host, port, no_login=no_login, api_only=api_only)


@app.command()
def assemble_space(
    out: options.Out,
    model: Model = None,
    table_model: TableModel = None,
    allow_adapted: options.AllowAdapted = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a folder that a Hugging Face Space runs as it is. The models in it must pass the checks of `push`."""
    _require_gradio()
    from ppml_hf.workflows.space.folder import assemble

    assemble(out, model, table_model, allow_adapted, overwrite)
    say(f"Wrote {out}.", headline=True)
    say(f"Try it with `python {out / 'app.py'}`. `ppml-hf push {out} NAME/SPACE` uploads it as a private Space.")


def main() -> None:
    run_script(serve, protection.PICTURES)
