"""The commands below `ppml-hf table`."""

from typer import Typer

from ppml_hf.cli.tables import plan, predict, sanitize, summarize
from ppml_hf.public import protection

app = Typer(
    help="Train on several owners' tables under differential privacy, from noisy totals or from noised rows.",
    epilog=f"summarize: {protection.SUMMARY}\n\nsanitize: {protection.TABLES}",
    no_args_is_help=True,
)
for commands in (plan, summarize, sanitize, predict):
    app.add_typer(commands.app)
