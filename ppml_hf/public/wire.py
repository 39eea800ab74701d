"""The provider's query API (docs/formats.md). Each route takes one JSON value and gives {"answer"} or {"error"}."""

import base64
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ppml_hf.public.encrypted.descriptor import Descriptor
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.pictures.pixels import Pixels

DESCRIBE, CLASSIFY_PICTURE, CLASSIFY_ROWS = "describe", "classify_picture", "classify_rows"
MAX_REQUEST_BYTES = 20_000_000  # the largest key's picture fits
MAX_CELLS = 100_000
LOGIN = "PPML_HF_AUTH"  # user:password, in the environment so that no process list or history shows it
Login = tuple[str, str]
Reply = dict[str, Any]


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
    return {"key_id": key_id, "pixels": base64.b64encode(pixels.tobytes()).decode(), "top": top}


def read_picture_request(request: Any, descriptor: Descriptor) -> tuple[Pixels, int]:
    """Raw values, so that no picture decoder meets a stranger's bytes."""
    size = descriptor.geometry.image_size
    if isinstance(request, dict) and request.get("key_id") != descriptor.key_id:
        raise PpmlError(f"The query is not under key {descriptor.key_id}, for which this server's model was made.")
    try:
        pixels = np.frombuffer(base64.b64decode(request["pixels"], validate=True), np.uint8).reshape(size, size, 3)
        top = request.get("top", 5)
    except (KeyError, TypeError, ValueError):
        raise PpmlError(f"A query needs `key_id` and `pixels`, the base64 of {size}×{size}×3 bytes.") from None
    if type(top) is not int or top < 1:
        raise PpmlError("`top` is a whole number from 1.")
    return pixels, top


def table_requests(rows: pa.Table, mechanism: dict[str, Any], classifier: str | None) -> Iterator[dict[str, Any]]:
    """In parts that the server's limits allow. As text, since Gradio takes some dictionaries for files."""
    step = max(1, min(MAX_CELLS // rows.num_columns, MAX_REQUEST_BYTES // 16 * len(rows) // max(rows.nbytes, 1)))
    for start in range(0, len(rows), step):
        columns = json.dumps(rows.slice(start, step).to_pydict())
        yield {"mechanism": json.dumps(mechanism), "columns": columns, "classifier": classifier}


def read_table_request(request: Any) -> tuple[pa.Table, dict[str, Any], str | None]:
    try:
        columns, mechanism = json.loads(request["columns"]), dict(json.loads(request["mechanism"]))
        if sum(map(len, columns.values())) > MAX_CELLS:
            raise PpmlError(f"A query holds at most {MAX_CELLS:,} cells. Send the rows in parts.")
        return pa.table(columns), mechanism, request.get("classifier") and str(request["classifier"])
    except PpmlError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, pa.ArrowException):
        raise PpmlError("A query needs `mechanism` and `columns` as JSON text, with columns of one length.") from None
