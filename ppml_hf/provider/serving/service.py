"""The answers of the query API, apart from any web framework."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ppml_hf.provider.serving.line import Line
from ppml_hf.public import wire
from ppml_hf.public.encrypted.descriptor import is_plain
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.vit import Vit
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.noised_rows.release import OwnerRows
from ppml_hf.public.table_models.model import TableModel
from ppml_hf.public.tables.reading import as_cells
from ppml_hf.public.tables.rows import sent_rows
from ppml_hf.public.tables.source import Cells

MOST_WAITING = 32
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


class Service:
    """Requests are checked at once. Sound ones then wait, in a bounded line, for the one thread that runs models."""

    def __init__(self, vit: Vit | None, tables: TableModel | None = None) -> None:
        if vit and is_plain(vit.descriptor):
            raise PpmlError("The app answers encrypted queries, but this model takes plain pictures. See `adapt`.")
        self.vit, self.descriptor, self.tables = vit, vit.descriptor if vit else None, tables
        self._line = Line(MOST_WAITING)

    @classmethod
    def load(cls, model: str | None, table_model: str | None) -> "Service":
        tables = TableModel.load(table_model, everything=True) if table_model else None
        return cls(Vit.load(model).for_inference() if model else None, tables)

    @property
    def picture_facts(self) -> dict[str, Any] | None:
        return self.descriptor.to_dict() | {"adapted": self.vit.adapted} if self.vit and self.descriptor else None

    @route(wire.DESCRIBE)
    def describe(self, request: Any) -> Any:
        return {"pictures": self.picture_facts, "tables": self.tables and self.tables.schema.exchanged().to_dict()}

    @route(wire.CLASSIFY_PICTURE)
    def classify_picture(self, request: Any) -> Any:
        if (vit := self.vit) is None or self.descriptor is None:
            raise PpmlError("This server has no picture model.")
        pixels, top = wire.read_picture_request(request, self.descriptor)
        return self._line.in_turn(lambda: vit.classify([pixels], top)[0])

    @route(wire.CLASSIFY_ROWS)
    def classify_rows(self, request: Any) -> Any:
        if (model := self.tables) is None:
            raise PpmlError("This server has no table model.")
        table, record, classifier = wire.read_table_request(request)
        mechanism = RowNoise.from_dict(record)
        if difference := model.schema.difference(mechanism.schema):
            raise PpmlError(f"The query's schema does not fit the model: {difference}.")
        rows = sent_rows(Cells(as_cells(table, "The query"), "The query"), model.schema)
        classes = model.schema.classes
        return self._line.in_turn(lambda: [classes[n] for n in model.classify(OwnerRows(rows, mechanism), classifier)])
