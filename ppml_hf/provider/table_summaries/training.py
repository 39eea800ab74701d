"""Training every classifier on pooled summaries."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.provider.table_models.training import train_on_synthetic
from ppml_hf.provider.table_summaries.alignment import aligned, joint_schema
from ppml_hf.provider.table_summaries.bayes import fit_bayes
from ppml_hf.provider.table_summaries.population import Population
from ppml_hf.provider.table_summaries.synthetic import FOLDER, synthetic_rows, write_synthetic
from ppml_hf.public.errors import listing
from ppml_hf.public.privacy import epsilon_caveats
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import cards
from ppml_hf.public.table_summaries.release import OwnerSummary, from_release

OWNERS = ("summary", "size, with noise", "ε", "δ", "per", "columns")


def train_table_summaries(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    owners = [from_release(release) for release in releases]
    schema = joint_schema(owners)
    summaries = [aligned(owner.summary, schema) for owner in owners]
    for owner, summary in zip(owners, summaries, strict=True):
        if lacking := [column.name for column in schema.released if column.name not in summary.histograms]:
            warn(f"{owner.name} has no column {listing(lacking)}. The other summaries stand in for it there.")
    population, generator = Population.of(schema, summaries), np.random.default_rng(options.seed)
    shares = (f"{name} {share:.0%}" for name, share in zip(schema.classes, population.prevalence, strict=True))
    say(f"Pooled {len(owners)} summary(s). The classes' estimated shares are: {listing(shares)}.")

    rows, bayes = synthetic_rows(population, generator), fit_bayes(population, generator)
    lines = [_line(number, owner) for number, owner in enumerate(owners, 1)]
    caveats = [*epsilon_caveats(max(owner.epsilon for owner in owners)), *schema.caveats()]
    if any(owner.unit == "row" for owner in owners):
        caveats.append("Where ε is per row, a person with five rows has five times that ε.")

    def attach(folder: Path) -> None:
        write_synthetic(rows, schema, folder / FOLDER, [cards.table(OWNERS, lines), *map(cards.text, caveats)])

    return train_on_synthetic(schema, rows, population.prevalence, bayes, (OWNERS, lines), caveats, options, attach)


def _line(number: int, owner: OwnerSummary) -> tuple[object, ...]:
    return number, owner.people, f"{owner.epsilon:g}", f"{owner.delta:g}", owner.unit, len(owner.summary.histograms)
