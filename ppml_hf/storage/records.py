"""Records that are stored or sent, declared as types and checked by msgspec."""

from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from ppml_hf.errors import PpmlError, first_line

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Kind = TypeVar("Kind")


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Its fields may be `Floats` and `Integers` too. A ValueError in `__post_init__` refuses the record."""


def _array(kind: Any, value: Any) -> NDArray[Any]:
    found = np.array(value)
    if kind == Integers:
        if found.size and found.dtype.kind != "i":
            raise ValueError("Expected an array of whole numbers")
        return found.astype(np.int64)
    if found.size and not (found.dtype.kind in "if" and np.isfinite(found).all()):
        raise ValueError("Expected an array of finite numbers")
    return found.astype(np.float64)


def checked(data: object, kind: type[Kind], name: object, remedy: str = "Restore it from a copy.") -> Kind:
    """`data`, which is JSON as bytes or plain Python values, as a `kind`. An error calls it `name`."""
    try:
        if isinstance(data, bytes):
            return msgspec.json.decode(data, type=kind, dec_hook=_array)
        return msgspec.convert(data, kind, dec_hook=_array)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise PpmlError(f"{name} is damaged: {first_line(error).rstrip('.')}. {remedy}") from None


def plain(record: object) -> Any:
    """The record as dictionaries, lists and numbers, which `checked` turns back."""
    return msgspec.to_builtins(record, enc_hook=lambda array: array.tolist())


def encoded(record: object) -> bytes:
    """The record as JSON. Equal records give equal bytes."""
    return msgspec.json.encode(record, enc_hook=lambda array: array.tolist(), order="deterministic")
