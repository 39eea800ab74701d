"""The commands of a study."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from ppml_hf.cli import options, table_options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.picture_options import picture_reading
from ppml_hf.cli.terminal import err, printable
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say

if TYPE_CHECKING:
    from ppml_hf.privacy.owner.ledger import Spending
    from ppml_hf.studies.study import Study

app = Typer(help="Train one model across several sites, for one site's noise.", no_args_is_help=True)

StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study file.")]
Data = Annotated[str, Argument(metavar="DATA", help="A table or pictures, as `summarize` takes them.")]
Exchange = Annotated[
    str,
    Option(metavar="URL", help="Where the messages lie: a folder, or hf://, s3://, sftp:// or another fsspec URL."),
]
Once = Annotated[bool, Option("--once", help="Do what can be done now, and end instead of waiting.")]
AGAIN = "Run the same command again later."
Reading = Callable[["Study"], dict[str, Any]]
IN_THE_STUDY_FILE = ("classes", "multi_label", "window", "mask")
OF_BOTH_KINDS = ("person", "per_row", "near_ids", "sheet", "renaming")


@with_flags(tables=table_options.table_reading, pictures=picture_reading, without=IN_THE_STUDY_FILE + OF_BOTH_KINDS)
def data_reading(
    tables: dict[str, Any],
    pictures: dict[str, Any],
    person: options.Person = None,
    per_row: table_options.PerRow = False,
    near_ids: table_options.NearIdsFlag = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of the table, or of --labels.")] = None,
    renaming: Annotated[
        Path | None,
        Option("--map", metavar="FILE", help="A YAML file that translates your names, values and units, or labels."),
    ] = None,
    skip_unlabelled: table_options.SkipUnlabelled = False,
) -> Reading:
    """The flags of both readers. The study file says which of them apply."""
    both = {"person": person, "per_row": per_row, "near_ids": near_ids, "sheet": sheet, "renaming": renaming}
    kinds = {"tables": tables | {"skip_unlabelled": skip_unlabelled}, "pictures": pictures}

    def given(flags: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in flags.items() if value or (name == "header" and value is not None)}

    def for_study(study: "Study") -> dict[str, Any]:
        data = study.subject.data
        if stray := [argument(name) for kind, flags in kinds.items() if kind != data for name in given(flags)]:
            raise PpmlError(f"The study {study.name} is of {data}, so leave out {listing(stray)}.")
        return given(kinds[data] | both)

    return for_study


@app.command()
def keygen(key: Annotated[Path, Argument(metavar="KEY", help="A new file for the secret key.")]) -> None:
    """Write a site's signing key, and print its public key."""
    from ppml_hf.studies.signing import study_keygen

    print(study_keygen(key))
    err.print(printable(f"Keep {key} secret. Give the printed line to the other sites, for the study file's `sites`."))


@app.command()
@with_flags(spending=options.spending, reading=data_reading, without=("site", "period"))
def join(
    study: StudyFile,
    data: Data,
    key: Annotated[Path, Option("--key", metavar="KEY", help="The site's signing key.")],
    exchange: Exchange,
    spending: "Spending",
    reading: Reading,
    once: Once = False,
    accept_outlier: Annotated[
        bool, Option("--accept-outlier", help="Go on although your data lies far from the other sites'.")
    ] = False,
) -> None:
    """As a site: answer each round with noised and masked totals, until the study ends."""
    from ppml_hf.analyses.choice import analysis_of
    from ppml_hf.studies.owner import joining
    from ppml_hf.studies.study import Study

    agreed = Study.of(study)
    status = joining.join(
        agreed, analysis_of(agreed), data, key, exchange, spending, once, accept_outlier, reading(agreed)
    )
    if not (status.ended or spending.dry_run):
        say(AGAIN)


@app.command()
def run(
    study: StudyFile,
    exchange: Exchange,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the model and its report.")],
    once: Once = False,
    without: Annotated[
        list[str] | None,
        Option(metavar="SITE", help="Go on without a site that has left for good. Repeat for more."),
    ] = None,
    finish: Annotated[
        bool, Option("--finish", help="Too few sites are left: end the study with the rounds that are complete.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """As the provider: put the questions, sum the answers, and write the model."""
    from ppml_hf.studies.entry import run_study

    if run_study(study, exchange, out, once=once, without=without or (), finish=finish, overwrite=overwrite) is None:
        say(AGAIN)


@app.command()
def status(study: StudyFile, exchange: Exchange, as_json: options.Json = False) -> None:
    """Show the round, and who is awaited."""
    from ppml_hf.studies.mailbox import study_status

    if as_json:
        with redirect_stdout(sys.stderr):  # notes on files that were passed over
            found = study_status(study, exchange)
        print(json.dumps({name: value for name, value in asdict(found).items() if name != "without" or value}))
    else:
        say(str(study_status(study, exchange)), headline=True)


@app.command()
@with_flags(reading=data_reading)
def simulate(
    study: StudyFile,
    data: Data,
    reading: Reading,
    site_column: Annotated[
        str | None,
        Option(help="The column that names each row's real site. By default, one such as `site`.", metavar="COLUMN"),
    ] = None,
) -> None:
    """Show what score to expect, with DATA standing for all sites' people. It spends and sends nothing."""
    from ppml_hf.studies.study import Study
    from ppml_hf.workflows.forecast.studies import simulate_study

    agreed = Study.of(study)
    simulate_study(agreed, data, site_column=site_column, **reading(agreed)).show()
