"""Train and query Hugging Face models at a provider you do not trust with your data."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.4.0"

# Each name is loaded on first use, so that importing the package costs nothing. Type checkers read the imports below.
_HOMES = {
    "plan_table": "data.tables.owner.plan",
    "Schema": "data.tables.schema",
    "study_keygen": "studies.signing",
    "join_study": "studies.entry",
    "run_study": "studies.entry",
    "study_status": "studies.mailbox",
    "simulate_study": "workflows.forecast.studies",
    "StudyStatus": "studies.mailbox",
    "summarize_table": "summaries.owner.tables",
    "forecast_table": "workflows.forecast.tables",
    "Forecast": "workflows.forecast.result",
    "sanitize_dataset": "noised_rows.owner.releasing",
    "TableModel": "models.tables.model",
    "summarize_pictures": "summaries.owner.pictures",
    "forecast_pictures": "workflows.forecast.pictures",
    "PictureReading": "data.pictures.options",
    "Key": "encrypted.owner.key",
    "Encrypt": "encrypted.owner.transforms",
    "Decrypt": "encrypted.owner.transforms",
    "encrypt_dataset": "encrypted.owner.encrypting",
    "fine_tune": "encrypted.provider.fine_tuning",
    "trainer_parts": "encrypted.provider.parts",
    "adapt": "encrypted.owner.adapting",
    "pipeline": "encrypted.owner.pipelines",
    "save_release": "summaries.owner.saving",
    "audit": "auditing.run",
    "push": "storage.hub.pushing",
    "pool": "summaries.entry",
    "evaluate": "models.owner.evaluating",
    "evaluate_table": "models.owner.evaluating",
    "evaluate_pictures": "models.owner.evaluating",
    "Evaluation": "models.evaluation",
    "Client": "serving.owner.client",
    "Ledger": "privacy.owner.ledger",
    "set_progress_hook": "reporting",
    "PpmlError": "errors",
    "PpmlWarning": "errors",
}

if TYPE_CHECKING:
    from ppml_hf.auditing.run import audit as audit
    from ppml_hf.data.pictures.options import PictureReading as PictureReading
    from ppml_hf.data.tables.owner.plan import plan_table as plan_table
    from ppml_hf.data.tables.schema import Schema as Schema
    from ppml_hf.encrypted.owner.adapting import adapt as adapt
    from ppml_hf.encrypted.owner.encrypting import encrypt_dataset as encrypt_dataset
    from ppml_hf.encrypted.owner.key import Key as Key
    from ppml_hf.encrypted.owner.pipelines import pipeline as pipeline
    from ppml_hf.encrypted.owner.transforms import Decrypt as Decrypt
    from ppml_hf.encrypted.owner.transforms import Encrypt as Encrypt
    from ppml_hf.encrypted.provider.fine_tuning import fine_tune as fine_tune
    from ppml_hf.encrypted.provider.parts import trainer_parts as trainer_parts
    from ppml_hf.errors import PpmlError as PpmlError
    from ppml_hf.errors import PpmlWarning as PpmlWarning
    from ppml_hf.models.evaluation import Evaluation as Evaluation
    from ppml_hf.models.owner.evaluating import evaluate as evaluate
    from ppml_hf.models.owner.evaluating import evaluate_pictures as evaluate_pictures
    from ppml_hf.models.owner.evaluating import evaluate_table as evaluate_table
    from ppml_hf.models.tables.model import TableModel as TableModel
    from ppml_hf.noised_rows.owner.releasing import sanitize_dataset as sanitize_dataset
    from ppml_hf.privacy.owner.ledger import Ledger as Ledger
    from ppml_hf.reporting import set_progress_hook as set_progress_hook
    from ppml_hf.serving.owner.client import Client as Client
    from ppml_hf.storage.hub.pushing import push as push
    from ppml_hf.studies.entry import join_study as join_study
    from ppml_hf.studies.entry import run_study as run_study
    from ppml_hf.studies.mailbox import StudyStatus as StudyStatus
    from ppml_hf.studies.mailbox import study_status as study_status
    from ppml_hf.studies.signing import study_keygen as study_keygen
    from ppml_hf.summaries.entry import pool as pool
    from ppml_hf.summaries.owner.pictures import summarize_pictures as summarize_pictures
    from ppml_hf.summaries.owner.saving import save_release as save_release
    from ppml_hf.summaries.owner.tables import summarize_table as summarize_table
    from ppml_hf.workflows.forecast.pictures import forecast_pictures as forecast_pictures
    from ppml_hf.workflows.forecast.result import Forecast as Forecast
    from ppml_hf.workflows.forecast.studies import simulate_study as simulate_study
    from ppml_hf.workflows.forecast.tables import forecast_table as forecast_table
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
