"""Flags that mean the same in every command, and are declared once."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ppml_hf.errors import PpmlError

if TYPE_CHECKING:
    from ppml_hf.privacy.owner.ledger import Spending

Command = Callable[..., Any]
Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A Hub id, a Parquet or save_to_disk folder, class folders, or a folder with metadata.csv or .jsonl.",
    ),
]
Out = Annotated[Path, Argument(metavar="OUT", help="Where to write.")]
KeyFile = Annotated[Path, Option("--key", metavar="KEY", help="The key file.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier output of the same kind.")]
AllowAdapted = Annotated[
    bool, Option("--allow-adapted", help="Upload an adapted model, although its weights reveal the key.")
]
PublicModel = Annotated[str, Option(metavar="DIR_OR_ID", help="The public pretrained model to start from.")]
Revision = Annotated[str | None, Option(metavar="REV", help="For an input on the Hub: its branch, tag or commit.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
NumProc = Annotated[int, Option(min=1, max=256, help="How many pictures to process in parallel.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Skip and list unreadable pictures instead of stopping.")]
ImageColumn = Annotated[str | None, Option(metavar="COL", help="The column that holds the pictures, if several could.")]

Releases = Annotated[list[str], Argument(metavar="RELEASE...", help="Folders or Hub ids.")]
DifferentPeople = Annotated[
    bool,
    Option("--different-people", help="Releases of one ledger account that name no site hold different people."),
]
Seed = Annotated[int, Option(min=0, help="The seed for training. The privacy noise never uses one.")]
BackboneCopy = Annotated[
    str | None,
    Option(
        metavar="DIR_OR_ID",
        help="For pictures: a copy of the pretrained model that the owners used.",
        show_default="the one that the releases name",
    ),
]

Epsilon = Annotated[float, Option(metavar="E", help="The privacy loss ε, such as 1 or 4. Smaller protects more.")]
Delta = Annotated[float, Option(metavar="D", help="δ: the small chance that the bound of ε fails.")]
Person = Annotated[
    str | None,
    Option(metavar="COL", help="The column that names each record's person, so that ε covers the whole person."),
]
AccountName = Annotated[
    str,
    Option(
        "--account", metavar="NAME", help="The ledger account to charge. Keep one for each separate group of people."
    ),
]
Budget = Annotated[
    float | None,
    Option(
        metavar="B",
        help="The most ε that the account may spend in all. It is remembered, and only `ppml-hf ledger` raises it.",
        show_default="the account's, or 8",
    ),
]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would happen. Spend and write nothing.")]
Server = Annotated[str | None, Option(metavar="URL", help="The address of a provider's server to ask.")]

Table = Annotated[Path, Argument(metavar="TABLE", help="A table: CSV, xlsx, Parquet, SPSS, Stata or SAS.")]
SiteName = Annotated[
    str | None,
    Option(metavar="NAME", help="Your hospital's name in the release. Its later releases replace this one in `pool`."),
]
Period = Annotated[
    str | None,
    Option(metavar="NAME", help="When the records are from, such as 2026. Releases of different periods add up."),
]


def spending(
    account: AccountName = "default",
    budget: Budget = None,
    site: SiteName = None,
    period: Period = None,
    dry_run: DryRun = False,
) -> "Spending":
    """The flags of every command that spends ε."""
    from ppml_hf.privacy.owner.ledger import Spending

    return Spending(account, budget, dry_run, site=site, period=period)


def require_one_model(model: str | None, server: str | None) -> None:
    if bool(model) == bool(server):
        raise PpmlError("Pass either --model, a folder or Hub id, or --server, a provider's URL.")


def with_flags(*, without: Collection[str] = (), **groups: Command) -> Callable[[Command], Command]:
    """Give a command the flags of each group, less `without`, in place of its parameter of that name.

    A group is a function whose parameters are flags with defaults. The command is passed what it returns. A flag that
    two groups have is shown once, and given to both.
    """

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters
        flags = {
            name: [flag for flag in inspect.signature(group).parameters.values() if flag.name not in without]
            for name, group in groups.items()
        }

        @wraps(command)
        def run(**given: Any) -> Any:
            made = {name: groups[name](**{flag.name: given[flag.name] for flag in flags[name]}) for name in groups}
            return command(**{name: given[name] for name in declared.keys() - made}, **made)

        shown: dict[str, inspect.Parameter] = {}
        for parameter in declared.values():
            for flag in flags.get(parameter.name, [parameter]):
                shown.setdefault(flag.name, flag.replace(kind=flag.KEYWORD_ONLY))
        run.__signature__ = inspect.Signature(list(shown.values()))  # type: ignore[attr-defined]
        run.__annotations__ = {name: flag.annotation for name, flag in shown.items()}
        return run

    return decorate
