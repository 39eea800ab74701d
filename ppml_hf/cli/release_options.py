"""What `summarize` and `seal` share on the command line."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ppml_hf.public.reporting import warn

if TYPE_CHECKING:
    from ppml_hf.owner.ledger import Spending
    from ppml_hf.owner.pictures.labelled import Reading
    from ppml_hf.owner.pictures.releasing import Destination, Mechanism

Backbone = Annotated[
    str,
    Option(
        metavar="DIR_OR_ID",
        help="The backbone: a public image model, such as facebook/dinov2-small, that turns each picture into "
        "features. All owners must use the same one, and it must not have been trained on their pictures.",
    ),
]
DryRun = Annotated[
    bool,
    Option(
        "--dry-run", help="Simulate on your pictures, and show the recall of each class at several ε. Spend nothing."
    ),
]
KeepFeatures = Annotated[
    bool,
    Option(help="After a dry run, keep the pictures' features beside your ledger, so that the real run is quick."),
]
Holdout = Annotated[
    float | None,
    Option(
        metavar="F",
        help="Keep about this share of the people out, and put their plain pictures in OUT-holdout for `evaluate`.",
    ),
]


def run(
    source: str,
    reading: "Reading",
    mechanism: "Mechanism",
    spending: "Spending",
    to: "Destination",
    keep_features: bool,
) -> None:
    from ppml_hf.owner.pictures.releasing import release_pictures
    from ppml_hf.public.releases.kinds import kind_of

    if spending.dry_run:
        from ppml_hf.owner.pictures.dry_run import dry_run

        dry_run(source, reading, mechanism, spending, to, keep_features)
    else:
        warn(kind_of(release_pictures(source, reading, mechanism, spending, to)).protection)
