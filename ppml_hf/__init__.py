"""Train and query Hugging Face models at a provider you do not trust with your data."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# Each name is loaded on first use, so that importing the package costs nothing. Type checkers read the imports below.
_HOMES = {
    "plan_table": "owner.tables.plan",
    "Schema": "public.tables.schema",
    "study_keygen": "public.studies.signing",
    "join_study": "owner.studies.joining",
    "run_study": "provider.studies.running",
    "study_status": "public.studies.mailbox",
    "simulate_study": "workflows.forecast.studies",
    "StudyStatus": "public.studies.mailbox",
    "summarize_table": "owner.table_summaries.summarizing",
    "forecast_table": "workflows.forecast.tables",
    "Forecast": "workflows.forecast.result",
    "sanitize_dataset": "owner.noised_rows.releasing",
    "TableModel": "public.table_models.model",
    "summarize_pictures": "owner.picture_summaries.summarizing",
    "forecast_pictures": "workflows.forecast.pictures",
    "PictureReading": "public.pictures.options",
    "Key": "owner.encrypted.key",
    "Encrypt": "owner.encrypted.transforms",
    "Decrypt": "owner.encrypted.transforms",
    "encrypt_dataset": "owner.encrypted.encrypting",
    "fine_tune": "provider.encrypted.fine_tuning",
    "trainer_parts": "provider.encrypted.parts",
    "adapt": "owner.encrypted.adapting",
    "pipeline": "owner.encrypted.pipelines",
    "save_release": "owner.saving",
    "audit": "auditing.run",
    "push": "public.hub.pushing",
    "pool": "provider.pooling",
    "evaluate": "owner.evaluating",
    "evaluate_table": "owner.evaluating",
    "evaluate_pictures": "owner.evaluating",
    "Evaluation": "public.models.evaluation",
    "Client": "owner.client",
    "Ledger": "owner.ledger",
    "set_progress_hook": "public.reporting",
    "PpmlError": "public.errors",
    "PpmlWarning": "public.errors",
}

if TYPE_CHECKING:
    from ppml_hf.auditing.run import audit as audit
    from ppml_hf.owner.client import Client as Client
    from ppml_hf.owner.encrypted.adapting import adapt as adapt
    from ppml_hf.owner.encrypted.encrypting import encrypt_dataset as encrypt_dataset
    from ppml_hf.owner.encrypted.key import Key as Key
    from ppml_hf.owner.encrypted.pipelines import pipeline as pipeline
    from ppml_hf.owner.encrypted.transforms import Decrypt as Decrypt
    from ppml_hf.owner.encrypted.transforms import Encrypt as Encrypt
    from ppml_hf.owner.evaluating import evaluate as evaluate
    from ppml_hf.owner.evaluating import evaluate_pictures as evaluate_pictures
    from ppml_hf.owner.evaluating import evaluate_table as evaluate_table
    from ppml_hf.owner.ledger import Ledger as Ledger
    from ppml_hf.owner.noised_rows.releasing import sanitize_dataset as sanitize_dataset
    from ppml_hf.owner.picture_summaries.summarizing import summarize_pictures as summarize_pictures
    from ppml_hf.owner.saving import save_release as save_release
    from ppml_hf.owner.studies.joining import join_study as join_study
    from ppml_hf.owner.table_summaries.summarizing import summarize_table as summarize_table
    from ppml_hf.owner.tables.plan import plan_table as plan_table
    from ppml_hf.provider.encrypted.fine_tuning import fine_tune as fine_tune
    from ppml_hf.provider.encrypted.parts import trainer_parts as trainer_parts
    from ppml_hf.provider.pooling import pool as pool
    from ppml_hf.provider.studies.running import run_study as run_study
    from ppml_hf.public.errors import PpmlError as PpmlError
    from ppml_hf.public.errors import PpmlWarning as PpmlWarning
    from ppml_hf.public.hub.pushing import push as push
    from ppml_hf.public.models.evaluation import Evaluation as Evaluation
    from ppml_hf.public.pictures.options import PictureReading as PictureReading
    from ppml_hf.public.reporting import set_progress_hook as set_progress_hook
    from ppml_hf.public.studies.mailbox import StudyStatus as StudyStatus
    from ppml_hf.public.studies.mailbox import study_status as study_status
    from ppml_hf.public.studies.signing import study_keygen as study_keygen
    from ppml_hf.public.table_models.model import TableModel as TableModel
    from ppml_hf.public.tables.schema import Schema as Schema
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
