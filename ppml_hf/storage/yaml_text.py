"""YAML that people write, read as text throughout: to YAML itself, `No` is false and `010` is 8."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from ppml_hf.errors import PpmlError, first_line, listing

MAX_BYTES = 5_000_000
Kind = TypeVar("Kind", bound=msgspec.Struct)


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) != len(node.value):
            raise yaml.MarkedYAMLError(problem="a name appears twice in the entries", problem_mark=node.start_mark)
        return mapping


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise PpmlError(f"{path} is past the limit of {MAX_BYTES:,} bytes. Is it the right file?")
    content = path.read_bytes()
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        is_pasted = "\N{NO-BREAK SPACE}".encode() in content
        hint = " It holds no-break spaces, as text from a web page does. Retype them." if is_pasted else ""
        raise PpmlError(f"{path} is not valid YAML: {error.problem}, at line {line}.{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise PpmlError(f"{path} is not valid YAML in UTF-8.") from None


def converted(record: object, kind: type[Kind]) -> Kind:
    """With its texts as the types that `kind` declares. A mistake is a `msgspec.ValidationError`."""
    return msgspec.convert(_typed(record, _type_of(kind)), kind, strict=False)


@cache
def _type_of(kind: type) -> inspect.Type:
    return inspect.type_info(kind)


def _typed(value: Any, kind: inspect.Type) -> Any:
    """msgspec reads a text by JSON's grammar, which lacks YAML's `.1`, `1.`, `+1`, `1_000` and `yes`."""
    if isinstance(kind, inspect.UnionType):
        if isinstance(value, str) and any(isinstance(member, inspect.StrType) for member in kind.types):
            return value
        for member in kind.types:
            value = _typed(value, member)
    elif isinstance(value, str) and isinstance(kind, inspect.BoolType):
        return yaml.SafeLoader.bool_values.get(value.lower(), value)
    elif isinstance(value, str) and isinstance(kind, inspect.FloatType | inspect.IntType):
        with suppress(ValueError):
            return float(value) if isinstance(kind, inspect.FloatType) else int(value)
    elif isinstance(value, dict) and isinstance(kind, inspect.StructType):
        fields = {field.encode_name: field.type for field in kind.fields}
        return {name: _typed(entry, fields[name]) if name in fields else entry for name, entry in value.items()}
    elif isinstance(value, dict) and isinstance(kind, inspect.DictType):
        return {name: _typed(entry, kind.value_type) for name, entry in value.items()}
    elif isinstance(value, list) and isinstance(kind, inspect.CollectionType):
        return [_typed(item, kind.item_type) for item in value]
    elif isinstance(value, list) and isinstance(kind, inspect.TupleType) and len(value) == len(kind.item_types):
        return list(map(_typed, value, kind.item_types))
    return value


def entries(record: object, kind: type[Kind], what: str) -> Kind:
    """A mapping that someone wrote, in YAML or in Python, as a `kind`. An error calls it `what`."""

    def text(value: object) -> object:
        return value if value is None or isinstance(value, Mapping | list | tuple | set) else str(value).strip()

    if isinstance(record, Mapping):
        record = {
            str(name): list(map(text, entry)) if isinstance(entry, list | tuple) else text(entry)
            for name, entry in record.items()
        }
    try:
        return converted(record, kind)
    except msgspec.ValidationError as error:
        cause = first_line(error).replace("Object contains unknown field", "It has the unknown entry")
        known = listing(kind.__struct_encode_fields__, 20)
        raise PpmlError(f"{what} is not understood. {cause.replace('$.', '')}. Its entries are: {known}.") from None
