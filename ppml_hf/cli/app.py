"""The `ppml-hf` program."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer
from typer.core import TyperGroup

from ppml_hf.cli import (
    audit,
    encrypted,
    evaluate,
    ledger,
    options,
    picture_models,
    pooling,
    push,
    serving,
    study,
    summarize,
    tables,
)
from ppml_hf.cli.program import flags, program
from ppml_hf.cli.startup import keep_freed_memory
from ppml_hf.privacy import protection

# The help lists the commands in this order, by who runs them.
PANELS = {
    "Together: one model from many hospitals": ("study",),
    "An owner of data: release": ("table", "summarize", "audit", "push", "ledger"),
    "An owner of data: encrypted pictures": ("keygen", "encrypt", "decrypt", "adapt"),
    "An owner of data: use a model at home": ("predict", "evaluate"),
    "The provider": ("pool", "serve", "assemble-space"),
    "Try it": ("demo", "demo-clinics"),
}


class _ByRole(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        panels = {name: panel for panel, names in PANELS.items() for name in names if name in self.commands}
        for name, panel in panels.items():
            self.commands[name].rich_help_panel = panel  # type: ignore[attr-defined]
        return list(dict.fromkeys([*panels, *self.commands]))


app = Typer(
    cls=_ByRole,
    help="Train and query Hugging Face models at a provider you do not trust with your data.",
    epilog="Each command's --help says what it protects. New here? Run `ppml-hf demo-clinics`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, a key among them
)
for commands in (encrypted, summarize, pooling, picture_models, evaluate, audit, push, ledger, serving):
    app.add_typer(commands.app)
app.add_typer(tables.app, name="table")
app.add_typer(study.app, name="study")


@app.command(epilog=protection.PICTURES)
def demo(out: Annotated[Path, Option(help="The folder to work in.")] = Path("outputs/demo")) -> None:
    """Encrypt handwritten digits under a new key, fine-tune ViT on them, and query it."""
    from ppml_hf.workflows.demos.encrypted import run_demo

    keep_freed_memory()
    run_demo({}, out)


@app.command(epilog=protection.STUDY)
def demo_clinics(
    out: Annotated[Path | None, Option(help="The folder to work in.", show_default="outputs/clinics")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Have four simulated clinics run a study of invented patients, and chart studies against no privacy."""
    from ppml_hf.workflows.demos.studies import run_clinics_demo

    run_clinics_demo(out or Path("outputs/clinics"), overwrite or out is None)


def main() -> None:
    with program(flags()):
        app(prog_name="ppml-hf")
