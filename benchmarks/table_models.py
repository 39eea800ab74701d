"""What class weights do for a rare class, the memory that wide categories take, and what noise costs a query.

python -m benchmarks.table_models [--repeats 5] [--wide-rows 20000] [--queries TABLE LABEL]
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score

import ppml_hf
from benchmarks.measuring import command_cost, keep_apart, machine
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.data.tables.source import open_table
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.sanitize import sanitize_rows
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.serving.provider.noised_queries import NoisedQueries
from ppml_hf.storage import cards


def rare_class(rows: int, seed: int) -> pd.DataFrame:
    """5% are ill, which shifts three of ten normal columns. The best possible balanced accuracy is 77.7%."""
    generator = np.random.default_rng(seed)
    ill = generator.random(rows) < 0.05
    cells = generator.normal(size=(rows, 10)) + np.outer(ill, [0.88] * 3 + [0] * 7)
    return pd.DataFrame(cells, columns=[f"x{number}" for number in range(10)]).assign(ill=ill.astype(int))


def rare_class_table(repeats: int) -> str:
    schema = Schema("ill", ("0", "1"), tuple(Column(f"x{number}", "clear", "real") for number in range(10)), "1", k=1)
    test, lines = rare_class(10_000, repeats), []
    for seed in range(repeats):
        model = ppml_hf.pool([ppml_hf.sanitize_dataset(rare_class(2000, seed), schema)], test=test)
        for name, scores in model.origin.metrics.items():
            mean = model.predict_proba(test, name)[:, 1].mean()
            lines.append((name, scores["balanced_accuracy"], scores["auc"], mean))
    header = ["classifier", "balanced accuracy", "AUC", "mean probability of ill"]
    means = pd.DataFrame(lines, columns=header).groupby("classifier", sort=False).mean()
    return cards.table(header, ([name, *(f"{value:.1%}" for value in scores)] for name, scores in means.iterrows()))


def wide_memory(rows: int, scratch: Path) -> str:
    values, generator = tuple(f"v{number}" for number in range(1000)), np.random.default_rng(0)
    frame = pd.DataFrame({f"c{number}": generator.choice(values, rows) for number in range(5)})
    schema = Schema("y", ("0", "1"), tuple(Column(name, "sensitive", "category", values=values) for name in frame))
    release = ppml_hf.sanitize_dataset(frame.assign(y=generator.integers(2, size=rows)), schema, 4)
    ppml_hf.save_release(release, scratch / "wide")
    _, imports = command_cost("-c", "import matplotlib.figure, ppml_hf.noised_rows.provider.training")
    _, peak = command_cost("-m", "ppml_hf.cli.train_ppmd", scratch / "wide", "--output_dir", scratch / "model")
    return f"{rows:,} rows of five 1,000-value categories: {peak - imports:.0f} MB above {imports:.0f} MB of imports."


def noised_queries(path: Path, label: str, repeats: int) -> str:
    """A summary at ε = 4 of two thirds of the rows, asked about the others."""
    schema = ppml_hf.plan_table(path, label, all_sensitive=True, per_row=True).as_public()
    frame, lines = open_table(path, schema=schema).table.to_pandas(), []
    for seed in range(repeats):
        held = frame.sample(frac=1 / 3, random_state=seed)
        summary = ppml_hf.summarize_table(frame.drop(held.index), schema, 4, per_row=True, account=f"run {seed}")
        server, test = NoisedQueries(ppml_hf.pool([summary])), typed_rows(open_table(held), schema)
        recalls = recall_score(test.labels, server.model.classify(OwnerRows(test)), average=None)
        lines.append(("at home", recalls.mean(), recalls.min(), np.nan, np.nan))
        for epsilon, spend in ((4, None), (8, None), (32, None), (1000, "one"), (1000, None)):
            sent, order = sanitize_rows(test, noise := RowNoise(schema, epsilon, spend))
            recalls = recall_score(test.take(order).labels, server.classify(sent, noise), average=None)
            outlook, query = server.outlook(noise), f"ε = {epsilon}, `{noise.spend}`"
            lines.append((query, recalls.mean(), recalls.min(), outlook.noised, float(outlook.is_guess)))
    header = ["query", "balanced accuracy", "lowest recall", "the server's estimate", "refused"]
    means = pd.DataFrame(lines, columns=header).groupby("query", sort=False).mean()
    return cards.table(header, ([name, *map(percent, scores)] for name, scores in means.iterrows()))


def percent(share: float) -> str:
    return "" if np.isnan(share) else f"{share:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--wide-rows", type=int, default=20_000)
    parser.add_argument("--queries", nargs=2, metavar=("TABLE", "LABEL"), help="Measure only noised queries, on this.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        keep_apart(Path(scratch))
        if args.queries:
            print(noised_queries(Path(args.queries[0]), args.queries[1], args.repeats))
        else:
            print(machine(), rare_class_table(args.repeats), wide_memory(args.wide_rows, Path(scratch)), sep="\n\n")


if __name__ == "__main__":
    main()
