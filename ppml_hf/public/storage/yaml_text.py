"""YAML that people write, read as text throughout: to YAML itself, `No` is false and `010` is 8."""

from pathlib import Path
from typing import Any

import yaml

from ppml_hf.public.errors import PpmlError

MAX_BYTES = 5_000_000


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
