"""The command that audits what is about to leave the owner's machine."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.table_options import table_reading
from ppml_hf.reporting import say
from ppml_hf.storage.locations import STOCK_MODEL

app = Typer()


@app.command()
@with_flags(reading=table_reading)
def audit(
    data: Annotated[str, Argument(metavar="DATA", help="Encrypted pictures, a release, or a study's result.")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where to write the report.")],
    key_file: Annotated[
        Path | None, Option("--key", metavar="KEY", help="The pictures' key, used only to score attacks.")
    ] = None,
    plain: Annotated[
        Path | None, Option(metavar="CSV", help="The table behind a release, to score guesses at it.")
    ] = None,
    model: Annotated[str | None, Option(metavar="DIR", help="A model whose weights may reveal the key.")] = None,
    base_model: options.PublicModel = STOCK_MODEL,
    *,
    reading: dict[str, Any],
    overwrite: options.Overwrite = False,
    recognise: Annotated[
        bool, Option("--recognise", help="Also count the pictures that --base-model still recognises. Needs --key.")
    ] = False,
) -> None:
    """Show what a curious provider would get from your own output. An attack that fails proves nothing."""
    from ppml_hf.auditing import run

    attacks: dict[str, Any] = {"key": key_file, "model": model, "base_model": base_model, "recognise": recognise}
    findings = run.audit(data, out, plain=plain, overwrite=overwrite, **attacks, **reading)
    say(findings.headline, headline=True)
    for sentence in findings.verdict:
        say(sentence)
    if findings.overview and findings.overview.changes:
        say("Before you release it:", headline=True)
        for change in findings.overview.changes:
            say(f"- {change}")
    say(f"Open {out / 'report.html'}, and keep it on this machine: it can hold plain data.", headline=True)
