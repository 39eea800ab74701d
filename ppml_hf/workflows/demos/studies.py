"""Simulated clinics run a real study of invented patients, each in a process of its own.

A chart then compares studies with separate summaries, on scikit-learn's breast cancer table.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import yaml
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

from ppml_hf.data.tables.rows import Rows, typed_rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import open_table
from ppml_hf.errors import PpmlError
from ppml_hf.models.tables.folder import EFFECTS
from ppml_hf.models.tables.model import LAYOUT, TableModel
from ppml_hf.reporting import say, show_table
from ppml_hf.storage.layouts import REPORT, Layout
from ppml_hf.storage.marks import says
from ppml_hf.storage.outputs import check_free, staged
from ppml_hf.studies.signing import study_keygen
from ppml_hf.workflows.demos.patients import SCHEMA, TRUE_EFFECTS, invented_patients
from ppml_hf.workflows.forecast.dry_run import dry_run
from ppml_hf.workflows.forecast.result import NO_PRIVACY, STUDY, SUMMARY, Score
from ppml_hf.workflows.forecast.tables import TableTrials

CLINICS, PATIENTS, EPSILON = ("clinic-a", "clinic-b", "clinic-c", "clinic-d"), 1500, 2
UNLIKE = 0.6  # the sickest clinic's log odds lie this far above the middle, and the healthiest one's as far below
TREATED, CONFOUNDERS = "treated=yes", ["age", "stage", "smoker", "albumin"]
ANALYSES = {
    "main": {"exposure": "treated", "adjust": CONFOUNDERS},
    "crude": {"exposure": "treated", "weight": 0.5},
    "by_smoking": {"exposure": "treated", "adjust": CONFOUNDERS, "by": "smoker"},
}
LABEL = "diagnosis"  # of the chart's table
SITES, STRICT, REPEATS = (1, 3, 10, 20, 30), 0.5, 5  # the chart has the smaller ε, at which the noise shows
CURVES = {NO_PRIVACY: ("no privacy", "k--"), STUDY: ("a study", "o-"), SUMMARY: ("separate summaries", "s-")}
TITLE = "The same 569 patients, at more and more sites"
CHART = Layout("the demo's chart", mark=says(TITLE))
HEADROOM = 1.5  # a declared bound over the largest value, as real bounds are wider than the data


def run_clinics_demo(out: Path, overwrite: bool = False) -> None:
    check_free(out / "chart.png", CHART, overwrite)
    check_free(out / "model", LAYOUT, overwrite)

    say(
        f"1. A provider and {len(CLINICS)} clinics with {PATIENTS:,} invented patients each run a study at "
        f"ε = {EPSILON}, each as a process:",
        headline=True,
    )
    with tempfile.TemporaryDirectory() as scratch:  # for the ledgers too, as these patients are not the user's
        _run_all(_commands(Path(scratch)), Path(scratch))
        model = TableModel.from_pretrained(Path(scratch, "model"))
    model.save_pretrained(out / "model", overwrite)
    say(
        "The provider saw only masked messages, and their noisy sums. The new treatment truly has an odds ratio of "
        f"{TRUE_EFFECTS[TREATED][1]} for a relapse. Sicker patients get it more often, which hides that from a crude "
        "analysis:"
    )
    show_table(["analysis", "term", "odds ratio, with its 95% interval"], _analyses(model))
    say("The same study also fitted a model that predicts:")
    show_table(["term", "true odds ratio", "the study's, with its 95% interval"], _found_and_true(model))
    say(model.validation.sentence() if model.validation else "")

    say(f"\n2. Balanced accuracy in % at ε = {STRICT}, as 569 real patients are spread over more sites:", headline=True)
    scores = _compare(*_breast_cancer())
    show_table(["sites", *map(str, SITES)], [[CURVES[way][0], *line] for way, line in scores.items()])
    with staged(out / "chart.png", CHART, overwrite) as file:
        _chart(scores).savefig(file, dpi=110, metadata={"Title": TITLE})
    say(f"Look at {out / 'chart.png'}, and at the study's report, {out / 'model' / REPORT}.", headline=True)


def _commands(folder: Path) -> dict[str, list[str]]:
    """Write the study's files, and return what each party runs."""
    SCHEMA.save(folder / "schema.yaml")
    sites = {clinic: study_keygen(folder / f"{clinic}.key") for clinic in CLINICS}
    table = {"schema": "schema.yaml", "analyses": ANALYSES, "model": "regression"}
    study = {"version": 1, "name": "demo-of-invented-patients", "epsilon": EPSILON, "sites": sites, "table": table}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False), encoding="utf-8")
    commands = {"provider": ["run", "study.yaml", "--out", "model"]}
    for seed, (clinic, sickness) in enumerate(zip(CLINICS, np.linspace(-UNLIKE, UNLIKE, len(CLINICS)), strict=True)):
        invented_patients(PATIENTS, sickness, seed).to_csv(folder / f"{clinic}.csv", index=False)
        commands[clinic] = ["join", "study.yaml", f"{clinic}.csv", "--key", f"{clinic}.key"]
    return {party: ["study", *words, "--exchange", "exchange"] for party, words in commands.items()}


def _run_all(commands: Mapping[str, Sequence[str]], folder: Path) -> None:
    """If one party fails, the others would wait for ever, so they are stopped."""
    with ThreadPoolExecutor(len(commands)) as threads, ExitStack() as running:
        waiting = {}
        for party, words in commands.items():
            say(f"   {party}: ppml-hf {' '.join(words)}")
            process = subprocess.Popen(
                [sys.executable, "-m", "ppml_hf", *words],
                cwd=folder,
                env=os.environ | {"PPML_HF_HOME": str(folder / party)},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            running.callback(process.kill)
            waiting[threads.submit(process.communicate)] = party, process
        for ended in as_completed(waiting):
            party, process = waiting[ended]
            if process.returncode:
                raise PpmlError(f"The demo's {party} stopped: {ended.result()[1].decode(errors='replace').strip()}")


def _analyses(model: TableModel) -> list[list[str]]:
    return [
        [name, term, _odds_ratio(effect)]
        for name in ANALYSES
        for term, effect in json.loads(model.files[f"analyses/{name}/{EFFECTS}"]).items()
    ]


def _found_and_true(model: TableModel) -> list[list[str]]:
    effects = json.loads(model.files[EFFECTS])
    return [
        [term if step == 1 else f"{term}, per {step}", f"{true_ratio:.2f}", _odds_ratio(effects[term], step)]
        for term, (step, true_ratio) in TRUE_EFFECTS.items()
    ]


def _odds_ratio(effect: Mapping[str, float], step: int = 1) -> str:
    if effect["estimate"] is None:
        return "undetermined"
    estimate, low, high = (math.exp(step * effect[part]) for part in ("estimate", "low", "high"))
    return f"{estimate:.2f} ({low:.2f} to {high:.2f})"


def _breast_cancer() -> tuple[Rows, Schema]:
    data = load_breast_cancer(as_frame=True)
    frame = data.data.iloc[:, :10].assign(**{LABEL: data.target_names[data.target]}).sample(frac=1, random_state=0)
    # The table is public, so its ranges are too. Real clinics take theirs from what is known without their patients.
    ranges = {name: (0, float(f"{HEADROOM * most:.1g}")) for name, most in frame.drop(columns=LABEL).max().items()}
    schema = Schema.declare(LABEL, data.target_names.tolist(), ranges, positive="malignant")
    return typed_rows(open_table(frame, schema=schema), schema), schema


def _compare(rows: Rows, schema: Schema) -> dict[str, list[Score]]:
    trials = TableTrials(rows, schema)
    plain = dry_run(trials, STRICT, repeats=REPEATS, ways=[NO_PRIVACY]).baselines[NO_PRIVACY]
    forecasts = [
        dry_run(trials, STRICT, sites=n, colluders=min(n - 1, 1), repeats=REPEATS, ways=[STUDY, SUMMARY]) for n in SITES
    ]
    private = {way: [forecast.scores[way][STRICT] for forecast in forecasts] for way in (STUDY, SUMMARY)}
    return {NO_PRIVACY: [plain] * len(SITES)} | private


def _chart(scores: Mapping[str, Sequence[Score]]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for way, by_sites in scores.items():
        means, spreads = 100 * np.array([(score.mean, score.spread) for score in by_sites]).T
        [line] = axes.plot(SITES, means, CURVES[way][1], label=CURVES[way][0])
        if way != NO_PRIVACY:
            axes.fill_between(SITES, means - spreads, means + spreads, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(ylim=(45, 100), xticks=SITES, title=TITLE, xlabel="sites", ylabel="balanced accuracy, % (a coin gets 50)")
    axes.grid(alpha=0.3)
    axes.legend(title=f"ε = {STRICT}, {REPEATS} simulations", loc="lower left")
    return figure
