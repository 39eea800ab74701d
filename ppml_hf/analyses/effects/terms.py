"""One entry of a study file's `analyses`, as it is written. `plan.py` checks it against the schemas."""

from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from ppml_hf.storage.records import Record

WEIGHTS = Meta(ge=0.01, le=100)


class AnalysisTerms(Record, frozen=True, omit_defaults=True):
    exposure: str
    adjust: tuple[str, ...] = ()
    by: str | None = None  # a column with groups, `time` or `site`
    include: dict[str, Any] | None = None  # beyond the study's
    complete_cases: bool = False
    weight: Annotated[float, WEIGHTS] = 1.0
    schema: str | dict[str, Any] | None = None  # by default the study's

    def located(self, folder: Path) -> Self:
        """With its schema's absolute path, for a study file that lies in `folder`."""
        if not isinstance(self.schema, str):
            return self
        return msgspec.structs.replace(self, schema=str(folder / Path(self.schema).expanduser()))
