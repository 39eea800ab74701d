"""A study takes any `Analysis`, also one that trains nothing."""

import json
from functools import partial

import pytest

from ppml_hf import run_study
from ppml_hf.analyses.analysis import Analysis
from ppml_hf.storage.layouts import REPORT, STUDY_RECORD, Layout
from ppml_hf.studies import entry
from ppml_hf.studies.provider.course import Course
from ppml_hf.studies.provider.report import report_files
from ppml_hf.studies.provider.running import StudyResult, write_files
from tests.studies import toy


def plan_headcount():
    (counts,) = yield [toy.Count(share=1, bins=1)]
    return counts.values.item()


class Headcount(Analysis):
    layout = Layout("a headcount", (REPORT, STUDY_RECORD))

    def open_cohort(self, study, data, seat, reading):
        return toy.open_cohort(study, data, seat)

    def consent(self, study, cohort):
        return ["Your people are only counted."]

    def conduct(self, study, coordinator, noise):
        people = yield from coordinator.ask(plan_headcount())
        course = Course.of(study, coordinator)
        files = course.files | report_files(study, {"Answer": f"About {people:.0f} people."}, [], course.remarks)
        return StudyResult(people, partial(write_files, files), course.remarks)

    def simulate(self, study, data, simulation):
        raise NotImplementedError


def test_an_analysis_without_a_model_has_its_own_consent_rounds_and_output(consortium, seeded, monkeypatch, caplog):
    monkeypatch.setattr(entry, "analysis_of", lambda study: Headcount())
    caplog.set_level("INFO", "ppml_hf")
    trial = consortium()
    out = trial.root / "out"

    for _ in range(3):
        trial.join_all()
        people = run_study(trial.file, trial.exchange, out, once=True)

    assert people == pytest.approx(sum(map(len, trial.data.values())), abs=6)
    assert {file.name for file in out.iterdir()} == {REPORT, STUDY_RECORD}
    assert f"About {people:.0f} people." in (out / REPORT).read_text()
    assert json.loads((out / STUDY_RECORD).read_text())["rounds"] == 1
    assert "Your people are only counted." in caplog.text
    assert f"The result is in {out}" in caplog.text
