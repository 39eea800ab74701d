"""The command that audits what is about to leave the owner's machine."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.locations import STOCK_MODEL
from ppml_hf.public.storage.outputs import check_free

app = Typer()


@app.command()
def audit(
    data: Annotated[str, Argument(metavar="DATA", help="Encrypted pictures or a release: a folder or Hub id.")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where to write the report.")],
    key_file: Annotated[Path | None, Option("--key", metavar="KEY", help="To score the attacks on pictures.")] = None,
    plain: Annotated[Path | None, Option(metavar="CSV", help="The table that was released, to score guesses.")] = None,
    model: Annotated[str | None, Option(metavar="DIR", help="A ViT to read the key from.")] = None,
    base_model: options.PublicModel = STOCK_MODEL,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    overwrite: options.Overwrite = False,
    recognise: Annotated[
        bool, Option("--recognise", help="Also count the pictures that --base-model still recognises. Needs --key.")
    ] = False,
) -> None:
    """Show what a curious provider would get from your own output. An attack that fails proves nothing."""
    check_free(
        out, layouts.AUDIT_REPORT, overwrite, [path for path in (data, key_file, plain, model, map_file) if path]
    )
    from ppml_hf.audit.run import audit as run_audit
    from ppml_hf.owner.encrypted.key import Key
    from ppml_hf.public.tables.source import open_table

    key = Key.load(key_file) if key_file else None
    cells = open_table(plain, encoding, header, decimal, map_file) if plain else None
    findings = run_audit(data, out, key, cells, model, base_model, overwrite, recognise)
    say(findings.headline, headline=True)
    for sentence in findings.verdict:
        say(sentence)
    say(f"Open {out / 'report.html'}.", headline=True)
    warn("The report holds plain data. Keep it on this machine.")
