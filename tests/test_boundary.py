"""import-linter holds the trust boundary, also in folders that do not exist yet."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.boundary import PACKAGE

KEY = "ppml_hf.encrypted.owner.key"
TRESPASSES = {
    "analyses/novel/planner.py": "ppml_hf.analyses.novel.site",
    "analyses/novel/report.py": "ppml_hf.data.tables.owner.batches",
    "analyses/novel/helper.py": "ppml_hf.privacy.owner.ledger",
    "analyses/novel/site.py": "ppml_hf.studies.provider.coordinator",
    "studies/provider/novel.py": "ppml_hf.workflows.forecast.tables",
    "summaries/provider/novel.py": "ppml_hf.analyses.choice",
    "encrypted/provider/novel.py": KEY,
    "auditing/attacks/novel.py": KEY,
}


@pytest.mark.slow
def test_each_import_across_the_boundary_is_named(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "ppml_hf", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PACKAGE.parent / "pyproject.toml", tmp_path)
    (copy / "analyses/novel").mkdir()
    (copy / "analyses/novel/__init__.py").touch()
    for file, module in TRESPASSES.items():
        (copy / file).write_text(f"import {module}\n")

    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "300"}
    linted = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert linted.returncode == 1
    for file, module in TRESPASSES.items():
        importer = file.removesuffix(".py").replace("/", ".")
        assert f"ppml_hf.{importer} -> {module}" in linted.stdout
