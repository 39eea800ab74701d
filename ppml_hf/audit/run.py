"""Choosing the audit that fits the data."""

from pathlib import Path

from ppml_hf.audit.findings import Findings
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.releases import release as releases
from ppml_hf.public.storage.locations import local_folder
from ppml_hf.public.storage.outputs import check_outside, staged
from ppml_hf.public.tables.release import KIND as TABLE
from ppml_hf.public.tables.source import Cells


def run_audit(
    data: str,
    out: Path,
    key: Key | None,
    plain: Cells | None,
    model: str | None,
    base_model: str,
    overwrite: bool,
    recognise: bool = False,
) -> Findings:
    check_outside(out, data)
    if recognise and not key:
        raise PpmlError("--recognise compares encrypted pictures with the plain ones, so it needs --key.")
    findings = _findings(data, key, plain, model, base_model, recognise)
    with staged(out, overwrite, [data]) as folder:
        findings.write(folder)
    return findings


def _findings(
    data: str, key: Key | None, plain: Cells | None, model: str | None, base_model: str, recognise: bool
) -> Findings:
    is_release = (local_folder(data, "dataset", [releases.RECORD, "README.md"]) / releases.RECORD).is_file()
    release = releases.Release.open(data) if is_release else None
    is_table = release is not None and release.record.get("kind") == TABLE
    if (plain and not is_table) or (release and (key or model)):
        raise PpmlError("--plain is for a table release, and --key and --model are for encrypted pictures.")
    if release is None:
        from ppml_hf.audit.encrypted import audit_pictures

        return audit_pictures(data, key, model, base_model, recognise)
    from ppml_hf.audit.sealed import audit_sealed
    from ppml_hf.audit.tables import audit_table

    return audit_table(release, data, plain) if is_table else audit_sealed(release, data)
