"""Table 1, the Kaplan–Meier curves and the baseline, from the two rounds that describe a cohort."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.description import ask_magnitudes, describe
from ppml_hf.analyses.regression.owner.counting import CountingSite
from ppml_hf.analyses.regression.provider import cohort_sections
from ppml_hf.analyses.regression.survival import baseline
from ppml_hf.analyses.regression.wording import with_noise
from ppml_hf.analyses.sizes import Census
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from tests.support.cohorts import Hospitals, hospitals
from tests.support.samples import SHARED, needs_shared

NO_NOISE = 1e6
SHARES = {"columns": 0.075, "outcome": 0.035, "life_tables": 0.025}
ARM = Column("arm", "sensitive", "integer", (0, 1))


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(cohort_sections, "_curves_figure", lambda *_: None)


def survival(horizon, columns=(ARM,), entry=None):
    schema = Schema("y", ("0", "1"), columns, "1", outcome=Survival(time="time", horizon=horizon, entry=entry))
    return schema.with_person("person") if entry else schema


def described(frame, schema, epsilon, seed=0):
    rows = Hospitals(schema, frame).rows()
    if schema.outcome.entry_column:
        rows = replace(rows, entered=frame.start.to_numpy(float))
    gaussian, census = SimulatedGaussian(epsilon, 1e-6, seed), Census(np.bincount(rows.labels) * 1.0, 1.0)

    def planner():
        (magnitudes,) = yield ask_magnitudes(schema, 0.06)
        return (yield from describe(schema, magnitudes, census, 1, gaussian.scale(1, 1), SHARES))

    return answer_at_home(planner(), [CountingSite(schema, rows)], gaussian)


def reported(frame, schema, epsilon, seed=0):
    sections, files = cohort_sections.cohort_report(schema, described(frame, schema, epsilon, seed))
    return sections, {name: pd.read_csv(io.BytesIO(content)) for name, content in files.items()}


def plain_survival(frame, times):
    # statsmodels has a row at risk at its very entry, and we only after it.
    curve = SurvfuncRight(frame.time, frame.y, entry=frame.start + 1e-6 if "start" in frame else None)
    return np.r_[1, curve.surv_prob][np.searchsorted(curve.surv_times, times, side="right")]


def visits(tick, people=2000, rare=0.5):
    """Followed for up to 15 ticks. A tick of 0 gives times of up to 15 that lie on none."""
    generator = np.random.default_rng(0)
    arm = (generator.random(people) < rare).astype(int)
    died, lost = generator.exponential(12 - 4 * arm), generator.uniform(0, 15, people)
    time = np.minimum(died, lost)
    return pd.DataFrame({"arm": arm, "y": (died <= lost).astype(int), "time": np.ceil(time) * tick if tick else time})


@pytest.mark.parametrize("tick", [1, 30, 0.1])
def test_on_tied_times_the_curve_is_kaplan_meiers_with_the_events_at_the_horizon(tick):
    frame = visits(tick)
    schema = survival(12 * tick)
    curve = reported(frame, schema, NO_NOISE)[1]["kaplan_meier.csv"].query("group == 'all'")
    ticks = tick * np.arange(13)
    assert curve.time.to_numpy() == pytest.approx(ticks)
    assert curve.survival.to_numpy() == pytest.approx(plain_survival(frame, ticks), abs=1e-3)
    assert curve["at risk"].tolist() == [(frame.time >= time).sum() for time in ticks]
    times, hazards = baseline(described(frame, schema, NO_NOISE))
    assert times == pytest.approx(ticks)
    assert np.exp(-hazards.cumsum()) == pytest.approx(plain_survival(frame, ticks[1:]), abs=1e-3)


@pytest.mark.parametrize("tick", [0, 1, 7, 30])
def test_the_tick_is_found_or_else_is_0_and_the_baseline_lies_on_it(tick):
    frame, schema = visits(tick), survival(12.5 * (tick or 1))
    assert described(frame, schema, 4).tick == tick
    for epsilon, seed in [(0.01, 0), (0.3, 1), (1, 2), (4, 3)]:
        description = described(frame, schema, epsilon, seed)
        times, hazards = baseline(description)
        assert description.tick in (0, tick)
        assert (times[0], times[-1]) == (0, schema.outcome.horizon)
        assert (np.diff(times) > 0).all() and (hazards > 0).all() and np.isfinite(hazards).all()
        assert not description.tick or not (times[:-1] % tick).any()


def test_someone_who_enters_late_or_changes_arm_is_at_risk_only_in_their_stretches():
    people = visits(1).assign(person=range(2000), start=0, arm=0)
    switch = np.random.default_rng(1).integers(1, 9, len(people))
    changing = people[people.time > switch].assign(switch=switch[people.time > switch])
    before, after = changing.assign(time=changing.switch, y=0), changing.assign(start=changing.switch, arm=1)
    frame = pd.concat([people.drop(changing.index), before[::2], after])
    sections, tables = reported(frame, survival(12, entry="start"), NO_NOISE)
    for group, rows in {"all": frame, "arm=0": frame[frame.arm == 0], "arm=1": frame[frame.arm == 1]}.items():
        curve = tables["kaplan_meier.csv"].query(f"group == {group!r}")
        assert curve.survival.to_numpy() == pytest.approx(plain_survival(rows, curve.time), abs=2e-3)
    assert "“arm: 1” starts at 1" in sections[-1].after[-1]


def test_on_a_scale_of_age_a_few_early_entries_do_not_cost_the_curve():
    people = visits(0, 4000).assign(person=range(4000), start=np.random.default_rng(1).uniform(50, 70, 4000))
    people.loc[:1, "start"] = 5
    frame = people.assign(time=people.start + people.time)
    for epsilon in (4, NO_NOISE):
        curve = reported(frame, survival(75, entry="start"), epsilon)[1]["kaplan_meier.csv"].query("group == 'all'")
        later = frame[frame.time > curve.time.min()]
        assert curve.time.min() > 40 and curve.time.max() == 75
        assert pd.Series(plain_survival(later, curve.time), curve.index).between(curve.low, curve.high).all()


def test_an_arm_that_the_noise_hides_is_named_with_the_reason():
    sections, tables = reported(visits(1, rare=0.003), survival(12), 1)
    assert "“arm: 1” has no curve" in sections[-1].after[-1]
    assert tables["kaplan_meier.csv"].query("group == 'arm=1'").note.str.contains("too few").all()


def test_curves_for_which_the_noise_leaves_no_room_are_not_asked_for_and_the_report_says_so():
    sections, tables = reported(visits(1, people=150), survival(12), 1)
    assert set(tables["kaplan_meier.csv"].group) == {"all"}
    assert "no room for curves by arm" in sections[-1].after[-1]


@needs_shared
@pytest.mark.parametrize("epsilon", [1, 4])
@pytest.mark.parametrize(
    ("name", "time", "event", "arm", "horizon"),
    [
        ("gbsg", "rfstime", "status", "hormon", 2500),
        ("rotterdam", "dtime", "death", "hormon", 3650),
        ("mgus2", "futime", "death", "sex", 240),
    ],
)
def test_on_real_tables_bands_hold_the_plain_curves_and_no_arm_ends_unexplained(
    name, time, event, arm, horizon, epsilon
):
    table = pd.read_csv(SHARED / "tables" / f"{name}.csv")
    frame = pd.DataFrame({"time": table[time], "y": table[event], "arm": pd.factorize(table[arm])[0]})
    held = []
    for seed in range(12):
        curves = reported(frame, survival(horizon), epsilon, seed)[1]["kaplan_meier.csv"]
        for group, rows in {"all": frame, "arm=0": frame[frame.arm == 0], "arm=1": frame[frame.arm == 1]}.items():
            curve = curves[curves.group == group]
            assert curve.time.iloc[-1] == horizon or "too few" in curve.note.iloc[-1]
            assert curve["at risk"].dropna().is_monotonic_decreasing
            assert curve.survival.dropna().is_monotonic_decreasing
            points = curve[1:]
            held += list(pd.Series(plain_survival(rows, points.time), points.index).between(points.low, points.high))
    assert np.mean(held) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_table_1s_shares_add_up_and_it_shows_only_missing_cells_that_are_there(seed):
    cohort = hospitals("classes", 1500, 1, seed)
    cohort.frame.loc[::3, "treated"] = None
    (section,), tables = reported(cohort.frame, cohort.schema, 1, seed)
    table = tables["table1.csv"]
    assert table[table.statistic == "missing, %"].variable.tolist() == ["treated"]
    sums = table[table.statistic.str.endswith("%")].groupby("variable")[["all", "y=0"]].sum()
    assert sums.to_numpy() == pytest.approx(100, abs=1e-3)
    assert sum(float(row[1].split()[0]) for row in section.rows[-3:]) == pytest.approx(100)


def test_a_quantile_among_zeros_is_0_and_a_skewed_columns_tail_is_found():
    cohort = hospitals("classes", 3000, 1)
    cohort.frame.loc[:1200, "marker"] = 0.0
    low, high = described(cohort.frame, cohort.schema, 4).columns["marker"].quantiles(np.array([0.03, 0.97]))
    assert low == 0 and high == pytest.approx(cohort.frame.marker.quantile(0.97), rel=0.2)
    (section,), _ = reported(cohort.frame, cohort.schema, 4)
    assert ("lower quartile", "0", "0") in [row[:3] for row in section.rows]
    assert not re.search(r"\d\.\d{5}", str(section.rows))


def test_a_figure_is_rounded_to_its_noise():
    figures = [(61.234, 0.42), (1234.5, 87), (-0.0123, 0.0013), (-0.01, 3), (13.4567, 1e-9), (0, 0), (np.nan, 1)]
    written = ["61.2 ± 0.4", "1,230 ± 90", "−0.0123 ± 0.0013", "0 ± 3", "13.46", "0", "–"]
    assert [with_noise(*figure) for figure in figures] == written
