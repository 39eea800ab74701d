"""Three simulated clinics pool scikit-learn's breast cancer table."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_breast_cancer

from ppml_hf.owner.ledger import Ledger, Spending
from ppml_hf.owner.noised_rows.releasing import charge_for, releasable_rows, release_rows
from ppml_hf.owner.saving import hand_out
from ppml_hf.owner.tables.plan import Wishes, suggest
from ppml_hf.public import protection
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.tables.reading import as_cells
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells

EPSILONS = (4.0, 6.0, 8.0)
SENSITIVE = ("worst radius", "worst concave points")
CLEAR = ("mean texture", "mean smoothness", "mean symmetry")


def example_table() -> tuple[Rows, Schema]:
    """Five measurements of the Wisconsin diagnostic table, in a fixed shuffled order."""
    data = load_breast_cancer()
    names = list(data.feature_names)
    columns = {name: data.data[:, names.index(name)] for name in (*SENSITIVE, *CLEAR)}
    table = pa.table(columns | {"diagnosis": data.target_names[data.target]})
    cells = Cells(as_cells(table.take(np.random.default_rng(0).permutation(len(table))), "The table"), "The table")
    schema = suggest(cells, Wishes("diagnosis", sensitive=SENSITIVE, only_named=True)).schema
    return releasable_rows(cells, schema), schema


def run_table_demo(out: Path, overwrite: bool) -> None:
    from ppml_hf.provider.pooling import pool

    rows, schema = example_table()
    say(f"Three clinics share one schema. Sensitive: {', '.join(SENSITIVE)}. Clear: {', '.join(CLEAR)}, the label.")
    with tempfile.TemporaryDirectory() as scratch:  # the demo's ledger too, as these rows are not the user's
        releases = [Path(scratch, f"clinic-{number}") for number in range(1, len(EPSILONS) + 1)]
        for share, (folder, epsilon) in enumerate(zip(releases, EPSILONS, strict=True)):
            own = rows.take(np.arange(share, len(rows), len(EPSILONS)))
            spending = Spending(folder.name, ledger=Ledger(Path(scratch, "ledger.json")))
            say(f"{folder.name} noises {len(own)} rows on its own machine.")
            mechanism = RowNoise(schema, epsilon)
            charge = replace(charge_for(own, mechanism, "a table release"), kind="table")
            hand_out(charge, partial(release_rows, own, mechanism), spending, folder)
        say("The provider sees the three releases, and nothing else.")
        pool(releases, out, overwrite=overwrite)
    warn(protection.TABLES)
