"""The commands below `ppml-hf table`."""

from typer import Typer

from ppml_hf.cli.tables import plan, predict, sanitize
from ppml_hf.public import protection

app = Typer(help="Pool tables under differential privacy (PPMD).", epilog=protection.TABLES, no_args_is_help=True)
for commands in (plan, sanitize, predict):
    app.add_typer(commands.app)
