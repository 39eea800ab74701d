"""YAML that people write, read as text throughout: to YAML itself, `No` is false and `010` is 8."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from ppml_hf.public.errors import PpmlError, first_line, listing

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
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise PpmlError(f"{path} is not valid YAML: {error.problem}, at line {line}.") from None
    except (yaml.YAMLError, RecursionError):
        raise PpmlError(f"{path} is not valid YAML in UTF-8.") from None


def entries(record: object, kind: type[Kind], what: str) -> Kind:
    """A mapping that someone wrote, in YAML or in Python, as a `kind`. An error calls it `what`."""

    def text(value: object) -> object:
        return value if value is None or isinstance(value, Mapping | list | tuple | set) else str(value).strip()

    if isinstance(record, Mapping):
        record = {
            str(name): list(map(text, own)) if isinstance(own, list | tuple) else text(own)
            for name, own in record.items()
        }
    try:
        return msgspec.convert(record, kind, strict=False)
    except msgspec.ValidationError as error:
        cause = first_line(error).replace("Object contains unknown field", "It has the unknown entry")
        known = listing(kind.__struct_encode_fields__, 20)
        raise PpmlError(f"{what} is not understood. {cause.replace('$.', '')}. Its entries are: {known}.") from None
