"""The answers of the query API, apart from any web framework."""

import base64
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from ppml_hf.data.tables.reading import as_cells
from ppml_hf.data.tables.rows import sent_rows
from ppml_hf.data.tables.source import Cells
from ppml_hf.encrypted.descriptor import is_plain
from ppml_hf.errors import PpmlError
from ppml_hf.models.tables.model import TableModel
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.serving import wire
from ppml_hf.serving.provider.noised_queries import NoisedQueries
from ppml_hf.storage.records import plain

if TYPE_CHECKING:
    from ppml_hf.models.pictures.vit import Vit

MOST_WAITING = 32
CALLER_LEFT: ContextVar[Future[None]] = ContextVar("CALLER_LEFT")  # done once the request's connection has closed
Result = TypeVar("Result")
Route = Callable[["Service", Any], wire.Reply]
ROUTES: dict[str, Route] = {}


def route(name: str) -> Callable[[Callable[["Service", Any], Any]], Route]:
    """Declare a method of Service as a route. What it returns is the answer, and a PpmlError the error."""

    def declare(answer: Callable[["Service", Any], Any]) -> Route:
        @wraps(answer)
        def reply(self: "Service", request: Any) -> wire.Reply:
            return wire.reply(lambda: answer(self, request))

        ROUTES[name] = reply
        return reply

    return declare


class Line:
    """A bounded waiting line for one thread. A caller who hangs up gives up their place."""

    def __init__(self, places: int) -> None:
        self._places = threading.BoundedSemaphore(places)
        self._worker = ThreadPoolExecutor(1)

    def in_turn(self, work: Callable[[], Result]) -> Result:
        """Wait for the work's result, or refuse at once if the line is full."""
        if not self._places.acquire(blocking=False):
            raise PpmlError("The server is busy. Try again in a moment.")
        try:
            job = self._worker.submit(work)
            CALLER_LEFT.get(Future()).add_done_callback(lambda _: job.cancel())
            return job.result()
        except CancelledError:
            raise PpmlError("The caller has left.") from None
        finally:
            self._places.release()


class Service:
    """Requests are checked at once. Sound ones then wait, in a bounded line, for the one thread that runs models."""

    def __init__(self, vit: "Vit | None", tables: TableModel | None = None) -> None:
        if vit and is_plain(vit.descriptor):
            raise PpmlError("The app answers encrypted queries, but this model takes plain pictures. See `adapt`.")
        self.vit, self.descriptor, self.tables = vit, vit.descriptor if vit else None, tables
        self._line = Line(MOST_WAITING)

    @classmethod
    def load(cls, model: str | None, table_model: str | None) -> "Service":
        tables = TableModel.from_pretrained(table_model) if table_model else None
        if not model:
            return cls(None, tables)
        from ppml_hf.models.pictures.vit import Vit  # a server of tables needs no torch

        return cls(Vit.load(model).for_inference(), tables)

    @property
    def picture_facts(self) -> dict[str, Any] | None:
        if not self.vit or not self.descriptor:
            return None
        return self.descriptor.to_dict() | {"adapted": self.vit.adapted, "findings": self.vit.multi_label}

    @route(wire.DESCRIBE)
    def describe(self, request: Any) -> Any:
        tables = self.tables and self.tables.schema.exchanged().to_dict()
        fetchable = self.tables is not None and not self.tables.holds_rows
        return {"pictures": self.picture_facts, "tables": tables, "fetchable": fetchable}

    @route(wire.CLASSIFY_PICTURE)
    def classify_picture(self, request: Any) -> Any:
        if (vit := self.vit) is None or self.descriptor is None:
            raise PpmlError("This server has no picture model.")
        pixels, top = wire.read_picture_request(request, self.descriptor)
        return self._line.in_turn(lambda: vit.classify([pixels], top)[0])

    @route(wire.FETCH_TABLE_MODEL)
    def fetch_table_model(self, request: Any) -> Any:
        return self._line.in_turn(lambda: self._archive)

    @route(wire.ASSESS_NOISE)
    def assess_noise(self, request: Any) -> Any:
        _, noise, classifier = self._read(request)
        return self._line.in_turn(lambda: plain(self._noised_queries.outlook(noise, classifier)))

    @route(wire.CLASSIFY_ROWS)
    def classify_rows(self, request: Any) -> Any:
        (table, noise, classifier), schema = self._read(request), self._table_model.schema
        rows = sent_rows(Cells(as_cells(table, "The query"), "The query"), schema)
        numbers = self._line.in_turn(lambda: self._noised_queries.classify(rows, noise, classifier))
        return [schema.outcome.classes[number] for number in numbers]

    def _read(self, request: Any) -> tuple[pa.Table, RowNoise, str | None]:
        table, record, classifier = wire.read_table_request(request)
        noise = RowNoise.from_dict(record)
        if difference := self._table_model.schema.difference(noise.schema):
            raise PpmlError(f"The query's schema does not fit the model: {difference}.")
        return table, noise, classifier

    @property
    def _table_model(self) -> TableModel:
        if self.tables is None:
            raise PpmlError("This server has no table model.")
        return self.tables

    @property
    def fetchable_model(self) -> TableModel:
        if self._table_model.holds_rows:
            raise PpmlError("Its table model holds released rows, so it is not handed out. Send noised rows instead.")
        return self._table_model

    @cached_property
    def _noised_queries(self) -> NoisedQueries:
        return NoisedQueries(self._table_model)

    @cached_property
    def _archive(self) -> str:
        """The model's folder as a zip file, in base64."""
        with TemporaryDirectory() as scratch:
            self.fetchable_model.write(folder := Path(scratch, "model"))
            return base64.b64encode(Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()).decode()
