"""Three simulated clinics pool scikit-learn's breast cancer table, as in Singh and Gupta's example."""

import tempfile
import warnings
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import PpmlWarning
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.releasing import prepare, release
from ppml_hf.privacy.owner.ledger import Ledger, Spending
from ppml_hf.reporting import say

EPSILONS = (4.0, 6.0, 8.0)
SCHEMA = Schema(
    "diagnosis",
    ("benign", "malignant"),
    (
        Column("worst radius", "sensitive", "real", (5, 40)),
        Column("worst concave points", "sensitive", "real", (0, 0.3)),
        *(Column(name, "clear", "real") for name in ("mean texture", "mean smoothness", "mean symmetry")),
    ),
    positive="malignant",
    k=1,
)


def run_table_demo(out: Path, overwrite: bool) -> None:
    from ppml_hf.summaries.entry import pool

    data = load_breast_cancer(as_frame=True)
    frame = data.data[[column.name for column in SCHEMA.released]].assign(diagnosis=data.target_names[data.target])
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    with tempfile.TemporaryDirectory() as scratch:  # the demo's ledger too, as these rows are not the user's
        releases = [Path(scratch, f"clinic-{number}") for number in range(1, len(EPSILONS) + 1)]
        for share, (folder, epsilon) in enumerate(zip(releases, EPSILONS, strict=True)):
            patients, noise = frame[share :: len(EPSILONS)], RowNoise(SCHEMA, epsilon)
            spending = Spending(folder.name, ledger=Ledger(Path(scratch, "ledger.json")), site=folder.name)
            say(f"{folder.name} noises {len(patients)} rows on its patients machine.")
            with warnings.catch_warnings(action="ignore", category=PpmlWarning):  # said once, below
                release(*prepare(patients, noise, spending, per_row=True), noise, spending, folder)
        say("The provider sees the three releases, and nothing else.")
        pool(releases, out, overwrite=overwrite)
    say("As in the paper, the clear columns single out every row. That takes `ppml-hf table sanitize --only-named`.")
