"""Three simulated clinics pool summaries of scikit-learn's breast cancer table."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

from ppml_hf.owner.gaussian import DEFAULT_DELTA
from ppml_hf.owner.ledger import Ledger, Spending
from ppml_hf.owner.table_summaries.summarizing import summarize
from ppml_hf.owner.tables.plan import Wishes, suggest
from ppml_hf.provider.pooling import pool
from ppml_hf.public import protection
from ppml_hf.public.noised_rows.mechanism import Mechanism
from ppml_hf.public.reporting import progress, say, show_table, warn
from ppml_hf.public.storage.layouts import Layout
from ppml_hf.public.storage.marks import says
from ppml_hf.public.storage.outputs import check_free, staged
from ppml_hf.public.tables.rows import Rows, typed_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import open_table
from ppml_hf.workflows.forecast import simulation

CLINICS, LABEL = ("clinic-a", "clinic-b", "clinic-c"), "diagnosis"
EPSILON, EPSILONS, REPEATS = 2.0, (0.5, 1.0, 2.0, 4.0, 8.0), 5
TITLE = "Three clinics of about 150 patients each"
CHART = Layout("the demo's chart", mark=says(TITLE))


def run_clinics_demo(out: Path, overwrite: bool = False) -> None:
    check_free(out / "chart.png", CHART, overwrite)
    data = load_breast_cancer(as_frame=True)
    frame = data.data.iloc[:, :10].assign(**{LABEL: data.target_names[data.target]}).sample(frac=1, random_state=0)
    test, training = frame[::5], frame.drop(frame.index[::5])
    # The table is public, so its ranges are too. A clinic takes its own from public knowledge.
    schema = suggest(open_table(frame), Wishes(LABEL, all_sensitive=True, per_row=True)).schema
    schema = replace(schema, from_data=False, columns=tuple(replace(c, from_data=False) for c in schema.columns))

    say(f"1. Each clinic turns its patients into noisy totals, at ε = {EPSILON:g}. No row leaves.", headline=True)
    with tempfile.TemporaryDirectory() as scratch:  # for the ledger, as these patients are not the user's
        for number, clinic in enumerate(CLINICS):
            own, spending = (
                training[number :: len(CLINICS)],
                Spending(clinic, ledger=Ledger(Path(scratch, "ledger.json"))),
            )
            summarize(own, schema, EPSILON, DEFAULT_DELTA, spending, {}, out / clinic, overwrite)

    say("\n2. The provider pools the three summaries, and scores on patients whom no clinic had.", headline=True)
    pool([out / clinic for clinic in CLINICS], out / "model", test=test, overwrite=overwrite)

    say(f"\n3. What privacy costs: balanced accuracy, as the mean of {REPEATS} simulated runs.", headline=True)
    curves = _compare(typed_rows(open_table(frame), schema), schema)
    lines = ([way, *(f"{score:.0%}" for score in scores)] for way, scores in curves.items())
    show_table(["what leaves", *(f"ε = {epsilon:g}" for epsilon in EPSILONS)], lines)
    with staged(out / "chart.png", CHART, overwrite) as file:
        _chart(curves).savefig(file, dpi=110, metadata={"Title": TITLE})
    say(f"Look at {out / 'chart.png'}.", headline=True)
    warn(protection.SUMMARY)


def _compare(rows: Rows, schema: Schema) -> dict[str, np.ndarray]:
    generator, scores = np.random.default_rng(), []
    with progress("Simulating", REPEATS * len(EPSILONS)) as advance:
        for train, test in islice(simulation.splits(rows, generator), REPEATS):
            owners = [train.take(np.arange(number, len(train), len(CLINICS))) for number in range(len(CLINICS))]
            plain = simulation.from_plain_rows(train, test, schema, "logistic")
            for epsilon in EPSILONS:
                summaries = [simulation.simulated_summary(own, schema, epsilon) for own in owners]
                pooled = simulation.bayes_of(summaries, generator).probabilities(test).argmax(1)
                noised = simulation.from_noised_rows(owners, test, Mechanism(schema, epsilon, "one"))
                scores.append([simulation.balanced_accuracy(test, answers) for answers in (plain, pooled, noised)])
                advance(1)
    means = np.reshape(scores, (REPEATS, len(EPSILONS), -1)).mean(0).T
    return dict(zip(("plain rows (no privacy)", "summaries", "noised rows"), means, strict=True))


def _chart(curves: Mapping[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (way, scores), style in zip(curves.items(), ("k--", "o-", "s-"), strict=True):
        axes.plot(EPSILONS, 100 * scores, style, label=way)
    axes.set(xscale="log", ylim=(45, 100), title=TITLE, ylabel="balanced accuracy, % (a coin gets 50)")
    axes.set_xticks(EPSILONS, [f"{epsilon:g}" for epsilon in EPSILONS])
    axes.set_xlabel("ε (smaller protects more)")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(title="what leaves a clinic", loc="lower right")
    return figure
