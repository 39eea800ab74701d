"""The public tables that have a regression's outcome, each with the columns that a statistician might adjust for."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Classes, Number, Outcome, Survival
from ppml_hf.data.tables.schema import Schema
from tests.support.cohorts import Hospitals

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "tables"
STAY = Number(bounds=(0, 365))
SUPPORT = "age sex dzclass num.co scoma meanbp hrt temp crea"


@dataclass(frozen=True)
class RealTable:
    file: str
    label: str
    columns: str  # all others, where it is empty
    outcome: Outcome = Classes()  # noqa: RUF009
    event: str = ""  # an expression, where the label is not 0 and 1 already
    site: str = ""  # the column of its real sites

    def cohort(self, seed=0, sites=10, folder=FOLDER, complete=True):
        """With its real sites, or else dealt out at random."""
        frame = pd.read_csv(
            folder / self.file, na_values="?", skipinitialspace=True, sep=";" if "bank" in self.file else ","
        )
        names = self.columns.split() or list(frame.columns.drop(self.label))
        frame = frame.dropna(subset=names if complete else []).reset_index(drop=True)
        if self.event:
            frame[self.label] = 1 * frame.eval(self.event)
        dealt = np.random.default_rng(seed).permutation(len(frame)) % sites
        frame["site"] = pd.factorize(frame[self.site])[0] if self.site else dealt
        classes = () if isinstance(self.outcome, Number) else ("0", "1")
        columns = tuple(wide_column(name, frame[name]) for name in names)
        return Hospitals(Schema(self.label, classes, columns, "1" if classes else None, outcome=self.outcome), frame)


def wide_column(name, cells):
    """Bounds from 0 to a power of ten that is at least three times the largest value."""
    if not pd.api.types.is_numeric_dtype(cells):
        return Column(name, "sensitive", "category", values=tuple(cells.value_counts().index))
    whole = (cells.dropna() % 1 == 0).all()
    high = 1.0 if cells.max() == 1 else float(10 ** np.ceil(np.log10(3 * cells.max())))
    return Column(name, "sensitive", "integer" if whole else "real", (0 if cells.min() >= 0 else -high, high))


TABLES = {
    "Framingham": RealTable("framingham.csv", "TenYearCHD", "male age cigsPerDay totChol sysBP BMI glucose diabetes"),
    "Pima": RealTable("pima.csv", "Outcome", "Pregnancies Glucose BloodPressure BMI DiabetesPedigreeFunction Age"),
    "Rotterdam": RealTable(
        "rotterdam.csv", "death", "age meno size grade nodes pgr er hormon chemo", Survival(time="dtime", horizon=3650)
    ),
    "SUPPORT, stay": RealTable("support2.csv", "slos", SUPPORT, STAY),
    "SUPPORT, survival": RealTable("support2.csv", "death", SUPPORT, Survival(time="d.time", horizon=1825)),
    "GBSG": RealTable(
        "gbsg.csv", "status", "age meno size grade nodes pgr er hormon", Survival(time="rfstime", horizon=2555)
    ),
    "mgus2": RealTable("mgus2.csv", "death", "age sex hgb creat mspike", Survival(time="futime", horizon=240)),
    "flchain": RealTable(
        "flchain.csv", "death", "age sex kappa lambda creatinine mgus", Survival(time="futime", horizon=4380)
    ),
    "azpro, 17 real sites": RealTable("azpro.csv", "los", "procedure sex age75 admit", STAY, site="hospital"),
    "heart, 4 real sites": RealTable(
        "heart_four_sites.csv", "num", "age sex thalach exang oldpeak", event="num > 0", site="site"
    ),
    "stroke": RealTable("stroke.csv", "stroke", "age hypertension heart_disease avg_glucose_level bmi"),
    "liver": RealTable(
        "ilpd.csv",
        "Liver_Disease",
        "Age Gender Total_Bilirubin Alkaline_Phosphotase Albumin",
        event="Liver_Disease == 1",
    ),
    "bank": RealTable("bank.csv", "y", "age marital balance housing duration campaign", event="y == 'yes'"),
    "Adult": RealTable(
        "adult_train.csv", "target", "age sex education_num capital_gain hours_per_week", event="target == '>50K'"
    ),
}
