"""Running the rows, and collecting their results."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.data.pictures.dataset import open_pictures
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.encrypted.provider.settings import build_arguments
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say, show_table, warn
from ppml_hf.storage.locations import read_json
from ppml_hf.storage.outputs import check_outside, write_whole
from ppml_hf.workflows.table1 import exhibits
from ppml_hf.workflows.table1.rows import ROWS, Row, Run, protocol_of


def reproduce(settings: Mapping[str, Any], repeats: int = 1, rows: Sequence[Row] = ROWS) -> None:
    """Run it again to go on where it stopped, or to add rows or repeats. The exhibits show every finished run."""
    has_places = "output_dir" in settings and bool(settings.get("dataset"))
    if not has_places or repeats < 1 or settings.get("push_to_hub"):
        raise PpmlError(
            f"The experiment needs a config or {argument('dataset')} with plain pictures, and "
            f"{argument('output_dir')}. It pushes nothing."
        )
    run, args = build_arguments(settings)
    root, protocol = Path(settings["output_dir"]), protocol_of(settings)
    if len(run.datasets) > 1 or not args.do_train:
        raise PpmlError(f"The experiment trains every row on one {argument('dataset')}.")
    with args.main_process_first(local=False, desc="checking"):
        check_outside(root, run.dataset)
        _hold_protocol(root, protocol)
    for repeat in range(1, repeats + 1):
        for row in rows:
            say(f"{row.title}, repeat {repeat} of {repeats}", headline=True)
            Run(row, repeat, root).complete(settings)
    if args.should_save:
        finished = {row: [read_json(file) for file in row.result_files(root)] for row in ROWS}
        results = [_summary(row, runs) for row, runs in finished.items() if runs]
        write_whole(root / "results.json", json.dumps({"protocol": protocol, "rows": results}, indent=2))
        reading = PictureReading(**run.reading, revision=run.dataset_revision)
        exhibits.draw_all(results, open_pictures(str(run.dataset), reading), root)
        show_table(exhibits.HEADER, exhibits.table_rows(results))
        say(f"The results and exhibits are in {root}. It also holds the keys.", headline=True)
        if missing := [row.name for row, runs in finished.items() if not runs]:
            warn(f"Not trained yet: {argument('rows', ' '.join(missing))}")


def _hold_protocol(root: Path, protocol: dict[str, Any]) -> None:
    """Rows that were trained under different settings do not belong in one table."""
    protocol_file = root / "protocol.json"
    records = [*(file for row in ROWS for file in row.result_files(root)), *filter(Path.exists, [protocol_file])]
    if not records and (taken := [name for name in ("results.json", *exhibits.FILES) if (root / name).exists()]):
        raise PpmlError(
            f"{root} holds no experiment, and its {listing(taken)} would be replaced. "
            f"Choose another {argument('output_dir')}."
        )
    for file in records:
        before = read_json(file)["protocol"]
        if changed := sorted(name for name in before.keys() | protocol if before.get(name) != protocol.get(name)):
            raise PpmlError(
                f"{file} is of an experiment with another {listing(changed)}. Choose another {argument('output_dir')}."
            )
    if not protocol_file.exists():
        write_whole(protocol_file, json.dumps({"protocol": protocol}, indent=2))


def _summary(row: Row, runs: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "setting": row.title,
        **runs[0]["geometry"],
        "adapted": row.adapted,
        "paper_accuracy": row.paper,
        "accuracies": [run["accuracy"] for run in runs],
        **{
            name: float(np.mean([run[name] for run in runs])) for name in ("accuracy", "ssim_encrypted", "ssim_rebuilt")
        },
        "history": runs[0]["history"],
    }
