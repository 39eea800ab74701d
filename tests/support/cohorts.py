"""Invented hospitals whose true effects are known, and the plain fit of statsmodels to compare a regression with."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

import ppml_hf
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.provider.training import plan
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.studies.study import Study

COLUMNS = (
    Column("age", "sensitive", "integer", (0, 150), unit="years"),
    Column("pressure", "sensitive", "real", (0, 1000)),
    Column("marker", "sensitive", "real", (0, 10_000)),
    Column("score", "sensitive", "real", (-100, 100)),
    Column("treated", "sensitive", "category", values=("no", "yes")),
    Column("stage", "sensitive", "category", values=("I", "II", "III")),
)
TRUTH = {
    "age": 0.04,
    "pressure": 0.015,
    "marker": 0.01,
    "score": 0,
    "treated=yes": -0.36,
    "stage=II": 0.3,
    "stage=III": 0.7,
}
SCHEMAS = {
    "classes": Schema("y", ("0", "1"), COLUMNS, "1"),
    "number": Schema("y", (), COLUMNS, outcome=Number(bounds=(0, 1000))),
    "survival": Schema("y", ("0", "1"), COLUMNS, "1", outcome=Survival(time="days", horizon=3650)),
}


@dataclass(frozen=True)
class Hospitals:
    schema: Schema
    frame: pd.DataFrame  # with each row's `site`, from 0

    def rows(self, frame=None):
        frame, schema = self.frame if frame is None else frame, self.schema
        cells = {c.name: pa.array(frame[c.name], pa.string() if c.values else pa.float64()) for c in schema.released}
        measure, number = schema.outcome.measure, schema.outcome.type == "number"
        return Rows(
            pa.table(cells),
            np.zeros(len(frame), np.int64) if number else frame[schema.label].to_numpy(np.int64),
            pa.array(frame.person.astype(str), pa.string()) if schema.person else None,
            frame[measure.name].to_numpy(float) if measure else None,
            frame[schema.outcome.entry].to_numpy(float) if schema.outcome.entry_column else None,
        )

    def parts(self):
        return [self.rows(part) for _, part in self.frame.groupby("site")]

    def studied(self, epsilon, seed=0, model=None, **fields):
        """What the provider of a study builds, with simulated noise. The sites are named s0, s1, …"""
        parts = self.parts()
        with TemporaryDirectory() as folder:
            self.schema.save(Path(folder, "schema.yaml"))
            keys = {f"s{place}": ppml_hf.study_keygen(Path(folder, f"{place}.key")) for place in range(len(parts))}
            table = {"schema": Path(folder, "schema.yaml"), "model": model}
            study = Study.of(
                {"version": 1, "name": "trial", "epsilon": epsilon, "holdout": 0, "sites": keys, "table": table}
                | fields
            )
            noise = SimulatedGaussian(epsilon, study.delta, seed, len(parts), study.colluders)
            sites = [TableSite(self.schema, rows, place, len(parts)) for place, rows in enumerate(parts)]
            return answer_at_home(plan(study, noise.scale(1, 1)), sites, noise)

    def capped(self, limits):
        return replace(self, frame=self.frame.assign(**{name: self.frame[name].clip(*limits[name]) for name in limits}))

    def design(self):
        """As a statistician would lay it out: dummies, and the mean with an indicator for a missing cell."""
        terms = {}
        for column in self.schema.released:
            cells = self.frame[column.name]
            terms |= {f"{column.name}={value}": cells == value for value in column.values[1:]}
            terms |= {} if column.values else {column.name: cells.fillna(cells.mean())}
            terms |= {f"{column.name}=(missing)": cells.isna()} if cells.isna().sum() > 10 else {}
        return pd.DataFrame(terms).join(pd.get_dummies(self.frame.site, "site", drop_first=True)).astype(float)

    def reference(self, design=None, **fitting):
        """The estimates and standard errors of statsmodels on the plain rows."""
        import statsmodels.api as sm

        design, outcome, rows = self.design() if design is None else design, self.schema.outcome, self.rows()
        if outcome.type == "survival":
            times, events = outcome.censored(rows.labels, rows.measured)
            entry = None if rows.entered is None else rows.entered + 1e-6  # statsmodels counts a row at its entry
            scales = design.std().to_numpy()  # and diverges on columns that are not standardised
            model = sm.PHReg(times, (design - design.mean()) / scales, events.astype(int), entry=entry, ties="efron")
            fitted = model.fit(start_params=model.fit(method="bfgs", disp=0).params)
            return pd.DataFrame({"estimate": fitted.params / scales, "error": fitted.bse / scales}, design.columns)
        elif outcome.type == "number":
            fitted = sm.OLS(outcome.clipped(rows.measured), design.assign(one=1)).fit(**fitting)
        else:
            fitted = sm.GLM(rows.labels, design.assign(one=1), sm.families.Binomial()).fit(**fitting)
        figures = {"estimate": np.asarray(fitted.params), "error": np.asarray(fitted.bse)}
        return pd.DataFrame({name: column[: design.shape[1]] for name, column in figures.items()}, design.columns)


def hospitals(kind, people=3000, sites=10, seed=0, share=0.25, confounding=0.4, visits=1, effect=None):
    """About `share` have the event. Sites that treat more people have sicker ones, by `confounding` on η either way.

    With `visits`, a person has that many rows, between which only `score` and a number's outcome change.
    """
    generator = np.random.default_rng(seed)
    site, (older, other, skewed) = np.arange(people) % sites, generator.normal(size=(3, people))
    habit = np.linspace(-1, 1, sites)[site] * (sites > 1)
    frame = pd.DataFrame(
        {
            "site": site,
            "person": np.arange(people),
            "age": np.rint(60 + 12 * older),
            "pressure": 130 + 20 * (0.4 * older + 0.9 * other),
            "marker": 30 * np.exp(0.6 * skewed),
            "treated": np.where(generator.random(people) < expit(2 * confounding * habit), "yes", "no"),
            "stage": generator.choice(["I", "II", "III"], people, p=[0.5, 0.3, 0.2]),
            "score": 0.0,
        }
    )
    eta = Hospitals(SCHEMAS[kind], frame).design()[list(TRUTH)] @ list(TRUTH.values()) + confounding * habit
    eta = (eta + (effect(frame) if effect else 0)).to_numpy()
    eta, schema = eta - eta.mean(), SCHEMAS[kind]
    if kind == "classes":
        frame["y"] = (generator.random(people) < expit(np.log(share / (1 - share)) - 0.25 + eta)).astype(int)
    elif kind == "number":
        frame["y"] = 20 + eta + generator.gamma(2, 1.2, people)
    else:  # Weibull times, of which some are lost
        times = 3650 * (generator.exponential(size=people) / (1.3 * share * np.exp(eta))) ** (1 / 1.3)
        lost = generator.uniform(0, 7000, people)
        frame["y"], frame["days"] = (times <= lost).astype(int), np.ceil(np.minimum(times, lost))
    if visits > 1:
        frame, schema = frame.loc[frame.index.repeat(visits)].reset_index(drop=True), schema.with_person("person")
        frame["y"] += generator.normal(size=len(frame)) if kind == "number" else 0
    return Hospitals(schema, frame.assign(score=generator.normal(size=len(frame))))


def with_terms(cohort, curved=(), interactions=()):
    columns = tuple(replace(column, curved=column.name in curved) for column in cohort.schema.columns)
    return replace(cohort, schema=replace(cohort.schema, columns=columns, interactions=tuple(interactions)))
