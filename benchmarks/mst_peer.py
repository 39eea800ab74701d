"""OpenDP's MST on the benchmark's tables, as a peer for summaries. It needs an environment of its own:

python -m venv .venv/mst && .venv/mst/bin/pip install 'opendp[mbi]==0.16.*' pandas scikit-learn
.venv/mst/bin/python benchmarks/mst_peer.py FOLDER [--tables heart Adult] [--epsilon 4] [--repeats 2]

One curator holds all training rows, which gives MST less noise than three owners have. Numbers go into equal bins
between their 1st and 99th percentiles, taken as public, as `table plan` takes them. A run takes minutes.
"""

import argparse
from pathlib import Path

import numpy as np
import opendp.prelude as dp
import pandas as pd
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder

TABLES = {
    "heart": ("heart_cleveland.csv", "AHD"),
    "hepatitis": ("hepatitis.csv", "class"),
    "liver": ("ilpd.csv", "Liver_Disease"),
    "Adult": ("adult_train.csv", "target"),
}
RHO = {1: 0.024355, 4: 0.31106}  # ε at δ = 10⁻⁶, by OpenDP's map
LARGE, SYNTHETIC_ROWS = 10_000, 10_000


def coded(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, skipinitialspace=True).drop(columns="Unnamed: 0", errors="ignore")
    bins = 12 if len(table) > LARGE else 4
    for name, cells in table.select_dtypes("number").items():
        if cells.nunique() > bins:
            edges = np.linspace(cells.quantile(0.01), cells.quantile(0.99), bins + 1)[1:-1]
            table[name] = np.where(cells.isna(), -1, np.digitize(cells, edges))
    return table.apply(lambda cells: pd.factorize(cells, sort=True, use_na_sentinel=False)[0])


def synthetic(train: pd.DataFrame, keys: dict[str, list[int]], rho: float) -> pd.DataFrame:
    context = dp.Context.compositor(
        data=pl.LazyFrame({name: train[name].to_numpy() for name in keys}),
        privacy_unit=dp.unit_of(contributions=1),
        privacy_loss=dp.loss_of(rho=rho),
    )
    fitted = context.query(rho=rho).select(*keys).contingency_table(keys=keys, algorithm=dp.mbi.MST()).release()
    return pd.DataFrame(fitted.synthesize(SYNTHETIC_ROWS).to_dict(as_series=False)).fillna(-1).astype(int)


def scores(table: pd.DataFrame, label: str, rho: float, seed: int) -> dict[str, float]:
    train, test = train_test_split(table, test_size=0.2, stratify=table[label], random_state=seed)
    keys = {name: sorted(map(int, cells.unique())) for name, cells in table.items()}
    for nudge in range(10):  # on some budgets a rounding error makes MST refuse its own shares
        try:
            rows = synthetic(train, keys, rho * (1 - 1e-4 * nudge))
            break
        except dp.OpenDPException:
            if nudge == 9:
                raise
    rows, names = rows[rows[label] >= 0], [name for name in keys if name != label]
    if rows[label].nunique() < 2:
        return {"logistic": 0.5, "random_forest": 0.5}
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(rows[names])
    classifiers = {
        "logistic": LogisticRegression(class_weight="balanced", max_iter=500),
        "random_forest": RandomForestClassifier(min_samples_leaf=10, class_weight="balanced", random_state=seed),
    }
    known, asked = encoder.transform(rows[names]), encoder.transform(test[names])
    return {
        name: balanced_accuracy_score(test[label], classifier.fit(known, rows[label]).predict(asked))
        for name, classifier in classifiers.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--epsilon", type=int, choices=list(RHO), default=1)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    dp.enable_features("contrib")
    for name in args.tables:
        file, label = TABLES[name]
        table = coded(args.folder / file)
        runs = 100 * pd.DataFrame(scores(table, label, RHO[args.epsilon], seed) for seed in range(args.repeats))
        shown = ", ".join(
            f"{classifier} {scores.mean():.1f} ± {scores.std():.1f}" for classifier, scores in runs.items()
        )
        print(f"{name}, ε = {args.epsilon}, {args.repeats} runs: {shown}", flush=True)


if __name__ == "__main__":
    main()
