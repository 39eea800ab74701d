"""The `ppml-hf` program."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from ppml_hf.cli import (
    audit,
    encrypted,
    evaluate,
    ledger,
    options,
    picture_models,
    pooling,
    push,
    sealed,
    serving,
    tables,
)
from ppml_hf.cli.program import flags, program
from ppml_hf.cli.startup import keep_freed_memory
from ppml_hf.public import protection

app = Typer(
    help="Train and query Hugging Face models at a provider you do not trust with your data.",
    epilog="\n\n".join(
        (protection.SUMMARY, f"Noised rows: {protection.TABLES}", protection.SEALED, protection.PICTURES)
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, a key among them
)
for commands in (encrypted, sealed, pooling, picture_models, evaluate, audit, push, ledger, serving):
    app.add_typer(commands.app)
app.add_typer(tables.app, name="table")


@app.command(epilog=protection.PICTURES)
def demo(out: Annotated[Path, Option(help="The folder to work in.")] = Path("outputs/demo")) -> None:
    """Encrypt handwritten digits under a new key, fine-tune ViT on them, and query it."""
    from ppml_hf.workflows.demos.encrypted import run_demo

    keep_freed_memory()
    run_demo({}, out)


@app.command(epilog=protection.SUMMARY)
def demo_clinics(
    out: Annotated[Path | None, Option(help="The folder to work in.", show_default="outputs/clinics")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Have three simulated clinics pool summaries of a public table, and chart the result against no privacy."""
    from ppml_hf.workflows.demos.table_summaries import run_clinics_demo

    run_clinics_demo(out or Path("outputs/clinics"), overwrite or out is None)


def main() -> None:
    with program(flags()):
        app(prog_name="ppml-hf")
