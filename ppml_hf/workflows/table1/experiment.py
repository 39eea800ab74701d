"""Training every row, auditing it, and collecting the results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.audit.pictures import audit_pictures
from ppml_hf.owner.images.key import Key
from ppml_hf.provider.vit.run_folder import RESULTS
from ppml_hf.provider.vit.settings import build_arguments
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.locations import read_json
from ppml_hf.public.outputs import write_whole
from ppml_hf.public.terminal import say, show_table
from ppml_hf.workflows.table1 import exhibits
from ppml_hf.workflows.table1.rows import ROWS, Row, Run


def reproduce(settings: Mapping[str, Any], repeats: int = 1) -> None:
    """Run it again to go on where it stopped, or with more repeats to add them."""
    if "output_dir" not in settings or not settings.get("dataset") or repeats < 1 or settings.get("push_to_hub"):
        raise PpmlError(
            "The experiment needs a config or --dataset with plain pictures, and --output_dir. It pushes nothing."
        )
    root, (_, args) = Path(settings["output_dir"]), build_arguments(settings)
    protocol = {name: value for name, value in settings.items() if name != "output_dir"}
    with args.main_process_first(local=False, desc="checking"):
        _hold_protocol(root / "protocol.json", json.loads(json.dumps(protocol, default=str)))
    runs = {row: [Run(row, repeat, root) for repeat in range(1, repeats + 1)] for row in ROWS}
    for repeat in range(repeats):
        for row in ROWS:
            say(f"{row.title}, repeat {repeat + 1} of {repeats}", "bold cyan")
            runs[row][repeat].train(settings)
    if args.should_save:
        results = [_result(row, runs[row]) for row in ROWS]
        write_whole(root / "results.json", json.dumps({"protocol": protocol, "rows": results}, indent=2, default=str))
        exhibits.draw_all([runs[row][0] for row in ROWS], results, root)
        show_table(exhibits.HEADER, exhibits.table_rows(results))
        say(f"The results and exhibits are in {root}. It also holds the keys.", "bold")


def _hold_protocol(file: Path, protocol: dict[str, Any]) -> None:
    """Rows that were trained under different settings do not belong in one table."""
    if not file.exists():
        write_whole(file, json.dumps(protocol, indent=2))
    before = read_json(file)
    if changed := sorted(name for name in before.keys() | protocol if before.get(name) != protocol.get(name)):
        raise PpmlError(
            f"{file.parent} holds an experiment with another {listing(changed)}. Choose another --output_dir."
        )


def _result(row: Row, runs: list[Run]) -> dict[str, Any]:
    accuracies = [read_json(run.model / RESULTS)["eval_accuracy"] for run in runs]
    key, audit_file = Key.load(runs[0].key_file), runs[0].folder / "audit.json"
    if not audit_file.exists():
        write_whole(audit_file, json.dumps(audit_pictures(str(runs[0].data), key).figures, indent=2))
    audit = read_json(audit_file)["ciphertext_only"]
    return {
        "setting": row.title,
        "fixed_blocks": key.geometry.fixed_blocks,
        "fixed_pixels": key.geometry.fixed_pixels,
        "adapted": row.adapted,
        "accuracy": float(np.mean(accuracies)),
        "accuracies": accuracies,
        "paper_accuracy": row.paper,
        "ssim_encrypted": audit["ssim_before"],
        "ssim_rebuilt": audit["ssim"],
    }
