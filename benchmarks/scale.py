"""Time and peak memory of whole commands on large inputs. It needs 8 GB of scratch space.

python -m benchmarks.scale [pictures] [rows] [summary]
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import yaml
from datasets import ClassLabel, Dataset, Features, Image

from benchmarks.measuring import command_cost, keep_apart, python, small_pngs

ROWS, SUMMARY_ROWS = 1_000_000, int(os.environ.get("SUMMARY_ROWS", 10_000_000))
KINDS = {f"c{number}": ("integer", "real", "category")[number // 5] for number in range(14)}
REGIONS = ["north", "south", "east", "west"]
BASELINE = """
import sys, numpy, opendp.prelude as dp, pyarrow.csv, pyarrow.parquet
dp.enable_features("contrib")
table = pyarrow.csv.read_csv(sys.argv[1])
laplace = dp.m.make_laplace(dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64"), 200.0)
for name in ("c0", "c1"):
    laplace(table[name].to_numpy().copy())
pyarrow.parquet.write_table(table, sys.argv[2])
"""


def size(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def pictures(scratch: Path) -> None:
    os.environ["HF_DATASETS_CACHE"] = str(scratch / "cache")
    python("-m", "ppml_hf", "keygen", scratch / "key")
    features, out = Features({"image": Image(), "label": ClassLabel(2)}), scratch / "out"
    for count in (5000, 50_000):
        source = scratch / str(count)
        cells = {"image": list(small_pngs(count)), "label": [0, 1] * (count // 2)}
        Dataset.from_dict(cells, features).to_parquet(source / "train.parquet", batch_size=100)  # as on the Hub
        seconds, peak = command_cost("-m", "ppml_hf", "encrypt", source, out, "--key", scratch / "key")
        shards = f"{size(out):,.0f} MB in {len(list(out.glob('data/*')))} shards"
        print(
            f"encrypt {count:,}: {seconds:.1f} s, peak {peak:.0f} MB, {shards}, {size(scratch / 'cache'):.1f} MB cached"
        )
        shutil.rmtree(out)


def generated(seed: int) -> pa.Table:
    """A million rows of 15 columns."""
    generator = np.random.default_rng(seed)
    makers = {
        "integer": lambda: generator.integers(0, 100, ROWS),
        "real": lambda: generator.normal(50, 10, ROWS).round(2),
        "category": lambda: generator.choice(REGIONS, ROWS),
    }
    cells = {name: makers[kind]() for name, kind in KINDS.items()}
    return pa.table(cells | {"y": (cells["c0"] + 3 * cells["c5"] > 200).astype(int)})


def summary(scratch: Path) -> None:
    """The best of three runs on each side, as the first pays for memory that the system has not yet handed out."""
    whole = pa.concat_tables([generated(0)] * (SUMMARY_ROWS // ROWS))
    pyarrow.csv.write_csv(whole, scratch / "table.csv")
    pyarrow.parquet.write_table(whole, scratch / "table.parquet")
    named = whole.append_column("patient", pa.array(np.arange(len(whole)) // 5))
    pyarrow.csv.write_csv(named, scratch / "visits.csv")
    columns = {
        name: {
            "role": "sensitive",
            "type": kind,
            **({"values": REGIONS} if kind == "category" else {"bounds": [0, 100]}),
        }
        for name, kind in KINDS.items()
    }
    schema = scratch / "schema.yaml"
    schema.write_text(yaml.safe_dump({"version": 1, "label": "y", "classes": [0, 1], "columns": columns}))
    read = "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])"
    for name, *flags in (["table.csv"], ["table.parquet"], ["visits.csv", "--person", "patient"]):
        arguments = scratch / name, scratch / f"{name}.summary", "--schema", schema, "--epsilon", 0.5, *flags
        command = "-m", "ppml_hf", "table", "summarize", *arguments, "--overwrite"
        seconds, peak = min(command_cost(*command) for _ in range(3))
        line = f"summarize {len(whole):,} rows of {' '.join([name, *flags])}: {seconds:.1f} s, peak {peak:.0f} MB"
        if name.endswith(".csv"):
            theirs = min(command_cost("-c", read, scratch / name)[0] for _ in range(3))
            line += f", {seconds / theirs:.2f} of pyarrow's read ({theirs:.1f} s)"
        print(line, flush=True)


def rows(scratch: Path) -> None:
    table, schema = scratch / "table.csv", scratch / "schema.yaml"
    pyarrow.csv.write_csv(generated(0), table)
    columns: dict[str, object] = {
        name: {"role": "clear", "type": kind, **({"values": REGIONS} if kind == "category" else {})}
        for name, kind in KINDS.items()
    }
    columns |= {name: {"role": "sensitive", "type": "integer", "bounds": [0, 100]} for name in ("c0", "c1")}
    schema.write_text(yaml.safe_dump({"version": 1, "label": "y", "classes": [0, 1], "k": 1, "columns": columns}))
    release = scratch / "release"
    ours, peak = command_cost("-m", "ppml_hf", "table", "sanitize", table, release, "--schema", schema, "--epsilon", 1)
    theirs, _ = command_cost("-c", BASELINE, table, scratch / "copy.parquet")
    ratio = f"{ours / theirs:.2f} of OpenDP and a copy ({theirs:.1f} s)"
    print(f"sanitize {ROWS:,} rows: {ours:.1f} s, {ratio}, peak {peak:.0f} MB")
    seconds, peak = command_cost("-m", "ppml_hf.cli.train_ppmd", release, "--output_dir", scratch / "model")
    print(f"train on them: {seconds:.0f} s, peak {peak:.0f} MB")


def main() -> None:
    groups = {"pictures": pictures, "rows": rows, "summary": summary}
    for name in sys.argv[1:] or groups:
        with tempfile.TemporaryDirectory() as scratch:
            keep_apart(Path(scratch))
            groups[name](Path(scratch))


if __name__ == "__main__":
    main()
