"""Whole cohorts, drawn at random to break a regression. In each, `treated` truly does nothing.

Nothing here is what the estimator expects: sites lie far apart in risk, habits, age and size, columns are rare or
skewed, effects are bent or strong, times are tied, and the ill come more often.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.schema import Schema
from tests.support.cohorts import Hospitals

KINDS = ("classes", "number", "survival")
SITES, PEOPLE_A_SITE = (2, 30), (40, 2000)  # both are drawn evenly on a log scale
MOST_LOGITS_APART = 4
TREATED = (0.05, 0.9)
EVENT_SHARES = (0.05, 0.5)
RARE_SHARES, STRONG_RATIOS = (0.02, 0.08), (5, 20)
NULL_TERM = "treated=yes"
COLUMNS = (
    Column("treated", "sensitive", "category", values=("no", "yes")),
    Column("age", "sensitive", "integer", (0, 120)),
    Column("marker", "sensitive", "real", (0, 10_000)),
    Column("rare", "sensitive", "integer", (0, 1)),
    Column("stage", "sensitive", "category", values=("I", "II", "III")),
    Column("sex", "sensitive", "category", values=("f", "m")),
)


@dataclass(frozen=True)
class Drawn:
    cohort: Hospitals
    traits: tuple[str, ...]  # the kinds of cohort to which it belongs


def log_uniform(generator, bounds, size=None):
    return np.exp(generator.uniform(*np.log(bounds), size))


def drawn_cohort(seed, most_people=None):
    generator = np.random.default_rng([seed, 31])
    kind, sites = KINDS[seed % 3], round(log_uniform(generator, SITES))
    uneven, bent, strong, tied = generator.random(4) < 0.5
    repeats = kind != "survival" and generator.random() < 0.35
    people = (PEOPLE_A_SITE[0], most_people or PEOPLE_A_SITE[1])
    sizes = np.rint(log_uniform(generator, people, sites if uneven else 1) * np.ones(sites)).astype(int)
    site = np.repeat(np.arange(sites), sizes)

    # `sickness` runs from −½ to ½ over the sites. Their habits follow it, oppose it, or have nothing to do with it.
    apart, sickness = generator.uniform(0, MOST_LOGITS_APART), generator.permutation(np.linspace(-0.5, 0.5, sites))
    habits = [sickness, sickness, -sickness, generator.permutation(sickness)][generator.integers(4)]
    least, most = TREATED if generator.random() < 0.5 else np.sort(generator.uniform(*TREATED, 2))
    frame = people_of(generator, site, generator.uniform(0, 15) * sickness)
    older, marker = (frame.age - 60) / 12, frame.marker / frame.marker.std()
    leaning = 0.4 * older + 0.4 * (frame.stage == "III") + (0 if bent else 0.2 * (marker - marker.mean()))
    treated = generator.random(len(site)) < expit(logit(least + (most - least) * (habits[site] + 0.5)) + leaning)
    frame["treated"] = np.where(treated, "yes", "no")

    rare = np.log(log_uniform(generator, STRONG_RATIOS)) if strong else 0.4
    eta = apart * sickness[site] + 0.4 * older + rare * frame.rare + frame.stage.map({"I": 0, "II": 0.3, "III": 0.8})
    eta += 0.2 * (older**2).clip(0, 9) + 0.5 * np.log(frame.marker) if bent else 0.25 * marker
    frame["eta"] = eta - eta.mean()
    if repeats:  # the ill come more often, and a person's rows share a risk that no column tells
        frame["eta"] += generator.normal(0, 0.7, len(frame))
        visits = 1 + generator.poisson(generator.uniform(0.5, 3) * 2 * expit(frame.eta / 2))
        frame = frame.loc[frame.index.repeat(visits)].reset_index(drop=True)
    schema = with_outcome(generator, frame, kind, tied)
    traits = {
        kind: True,
        "2 to 5 sites": sites <= 5,
        "12 to 30 sites": sites >= 12,
        "sites of under 150 people": sizes.mean() < 150,
        "sites of over 700 people": sizes.mean() > 700,
        "uneven sites": uneven,
        "sites over 2.5 logits apart": apart > 2.5,
        "5% to 90% treated": (least, most) == TREATED,
        "bent effects": bent,
        "a strong, rare risk": strong,
        "tied times": tied and kind == "survival",
        "repeat visits": repeats,
    }
    cohort = Hospitals(schema.with_person("person") if repeats else schema, frame.drop(columns="eta"))
    return Drawn(cohort, tuple(name for name, holds in traits.items() if holds))


def people_of(generator, site, years_older):
    count = len(site)
    return pd.DataFrame(
        {
            "site": site,
            "person": np.arange(count),
            "age": np.rint(generator.normal(60 + years_older[site], 11)).clip(18, 105),
            "marker": (20 * np.exp(generator.normal(0, generator.uniform(0.4, 1.2), count))).clip(0, 10_000),
            "rare": 1 * (generator.random(count) < generator.uniform(*RARE_SHARES)),
            "stage": generator.choice(["I", "II", "III"], count, p=[0.55, 0.3, 0.15]),
            "sex": generator.choice(["f", "m"], count),
        }
    )


def with_outcome(generator, frame, kind, tied):
    """Adds the outcome's columns to `frame`, and returns the schema."""
    share, count = log_uniform(generator, EVENT_SHARES), len(frame)
    if kind == "classes":
        frame["y"] = 1 * (generator.random(count) < expit(logit(share) + frame.eta))
        return Schema("y", ("0", "1"), COLUMNS, "1")
    if kind == "number":  # a long tail, and more scatter among the old
        scatter = np.exp(generator.normal(0, generator.uniform(0.2, 0.9), count))
        frame["y"] = 20 + 2 * frame.eta + 3 * (scatter - scatter.mean()) * (frame.age / 60)
        return Schema("y", (), COLUMNS, outcome=Number(bounds=(0, 1000)))
    horizon, shape = (generator.choice([12, 60]) if tied else 3650), generator.uniform(0.6, 1.8)
    times = horizon * (generator.exponential(size=count) / (1.5 * share * np.exp(frame.eta))) ** (1 / shape)
    lost = horizon * generator.uniform(0, 2.5, count) * generator.uniform(0.5, 1, frame.site.max() + 1)[frame.site]
    frame["y"], frame["days"] = 1 * (times <= lost), np.ceil(np.minimum(times, lost))
    return Schema("y", ("0", "1"), COLUMNS, "1", outcome=Survival(time="days", horizon=float(horizon)))
