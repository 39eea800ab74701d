"""The provider's query API (docs/formats.md). Each route takes one JSON value and gives {"answer"} or {"error"}."""

import ipaddress
import json
import os
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from msgspec import Meta

from ppml_hf.data.pictures.pixels import Pixels
from ppml_hf.encrypted.descriptor import Descriptor
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Record, checked, plain

DESCRIBE, CLASSIFY_PICTURE, CLASSIFY_ROWS = "describe", "classify_picture", "classify_rows"
ASSESS_NOISE, FETCH_TABLE_MODEL = "assess_noise", "fetch_table_model"
MAX_REQUEST_BYTES = 20_000_000  # the largest key's picture fits
MAX_CELLS = 100_000
CELLS_AT_ONCE = 30_000  # of a client's request, which leaves the server time to impute them many times
LOGIN = "PPML_HF_AUTH"  # user:password, in the environment so that no process list or history shows it
Login = tuple[str, str]
Reply = dict[str, Any]
Share = Annotated[float, Meta(ge=0, le=1)]
RESEND = "See the query API in the manual."
LEAD_KEPT, LEAST_LEAD = 1 / 3, 0.05  # noised answers must keep so much of a model's lead over guessing, and five points


class PictureRequest(Record, frozen=True, forbid_unknown_fields=False):
    key_id: str
    pixels: bytes  # raw values, so that no picture decoder meets a stranger's bytes
    top: Annotated[int, Meta(ge=1)] = 5


class TableRequest(Record, frozen=True, forbid_unknown_fields=False):
    """Its parts are JSON text, since Gradio takes some dictionaries for files."""

    mechanism: str
    columns: str = "{}"
    classifier: str | None = None


class Outlook(Record, frozen=True):
    """The balanced accuracy that a server expects of rows under some noise, of plain rows, and of guessing."""

    noised: Share
    plain: Share
    chance: Share

    @property
    def is_guess(self) -> bool:
        return self.noised - self.chance < max(LEAD_KEPT * (self.plain - self.chance), LEAST_LEAD)


def is_loopback(host: str) -> bool:
    """Whether a host is this machine, by its spelling alone. What another name resolves to can change."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def login() -> Login | None:
    user, _, password = os.environ.get(LOGIN, "").partition(":")
    if bool(user) != bool(password):
        raise PpmlError(f"{LOGIN} must look like user:password.")
    return (user, password) if user else None


def reply(answer: Callable[[], Any]) -> Reply:
    try:
        return {"answer": answer()}
    except PpmlError as error:
        return {"error": str(error)}


def picture_request(pixels: Pixels, key_id: str, top: int) -> dict[str, Any]:
    return plain(PictureRequest(key_id, pixels.tobytes(), top))


def read_picture_request(request: Any, descriptor: Descriptor) -> tuple[Pixels, int]:
    query, size = checked(request, PictureRequest, "The query", RESEND), descriptor.geometry.image_size
    if query.key_id != descriptor.key_id:
        raise PpmlError(f"The query is not under key {descriptor.key_id}, for which this server's model was made.")
    if len(query.pixels) != size * size * 3:
        raise PpmlError(f"`pixels` is the base64 of {size}×{size}×3 bytes.")
    return np.frombuffer(query.pixels, np.uint8).reshape(size, size, 3), query.top


def table_requests(rows: pa.Table, mechanism: dict[str, Any], classifier: str | None) -> Iterator[dict[str, Any]]:
    """The rows as requests, each within the server's limits."""
    step = max(1, min(CELLS_AT_ONCE // rows.num_columns, MAX_REQUEST_BYTES // 16 * len(rows) // max(rows.nbytes, 1)))
    for start in range(0, len(rows), step):
        yield plain(TableRequest(json.dumps(mechanism), json.dumps(rows.slice(start, step).to_pydict()), classifier))


def read_table_request(request: Any) -> tuple[pa.Table, Any, str | None]:
    query = checked(request, TableRequest, "The query", RESEND)
    columns = checked(
        query.columns.encode(errors="replace"), dict[str, list[int | float | str | None]], "`columns`", RESEND
    )
    if sum(map(len, columns.values())) > MAX_CELLS:
        raise PpmlError(f"A query holds at most {MAX_CELLS:,} cells. Send the rows in parts.")
    try:
        table = pa.table(columns)
    except (pa.ArrowException, OverflowError):
        raise PpmlError("The columns of a query have one length, and each holds either numbers or text.") from None
    return (
        table,
        checked(query.mechanism.encode(errors="replace"), dict, "`mechanism`", RESEND),
        query.classifier or None,
    )
