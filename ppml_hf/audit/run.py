"""Choosing the audit that fits the data."""

from pathlib import Path

from ppml_hf.audit.findings import Findings
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.releases.kinds import as_release, kind_of, registered
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.locations import STOCK_MODEL, local_folder
from ppml_hf.public.storage.outputs import check_free, check_outside, staged
from ppml_hf.public.tables.source import Cells

# Each takes the release, and an audit of tables also the plain table or None. Each returns Findings.
AUDITS = {
    "table": "tables:audit_table",
    "sealed": "sealed:audit_sealed",
    "table_summary": "table_summaries:audit_table_summary",
    "picture_summary": "picture_summaries:audit_picture_summary",
}


def audit(
    data: str,
    out: Path,
    key: Key | None = None,
    plain: Cells | None = None,
    model: str | None = None,
    base_model: str = STOCK_MODEL,
    overwrite: bool = False,
    recognise: bool = False,
) -> Findings:
    inputs = [path for path in (data, plain and plain.name, model, base_model) if path]
    check_free(out, layouts.AUDIT_REPORT, overwrite, inputs)
    check_outside(out, data)
    if recognise and not key:
        raise PpmlError(f"{argument('recognise', True)} needs {argument('key')}, to compare with plain pictures.")
    findings = _findings(data, key, plain, model, base_model, recognise)
    with staged(out, layouts.AUDIT_REPORT, overwrite, inputs) as folder:
        findings.write(folder)
    return findings


def _findings(
    data: str, key: Key | None, plain: Cells | None, model: str | None, base_model: str, recognise: bool
) -> Findings:
    folder = local_folder(data, "dataset", [layouts.RELEASE_RECORD, layouts.CARD])
    release = as_release(data) if (folder / layouts.RELEASE_RECORD).is_file() else None
    of_tables = release is not None and kind_of(release).data == "tables"
    if (plain and not of_tables) or (release and (key or model)):
        raise PpmlError(
            f"{argument('plain')} is for a release of a table, and {argument('key')} and {argument('model')} are for "
            "encrypted pictures."
        )
    if release is None:
        from ppml_hf.audit.encrypted import audit_pictures

        return audit_pictures(data, key, model, base_model, recognise)
    return registered(AUDITS, "audit", release)(*([release, plain] if of_tables else [release]))
