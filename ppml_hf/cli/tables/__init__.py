"""The commands below `ppml-hf table`."""

from typer import Typer

from ppml_hf.cli.tables import plan, predict, sanitize, summarize

app = Typer(
    help="Draft a table's schema, release its noisy totals or noised rows, or predict from it.",
    no_args_is_help=True,
)
for commands in (plan, summarize, sanitize, predict):
    app.add_typer(commands.app)
