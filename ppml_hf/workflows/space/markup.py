"""The page's templates, scripts and other files."""

from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ppml_hf.public import protection
from ppml_hf.public.errors import listing

_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters |= {"percent": lambda share, digits=0: f"{share:.{digits}%}", "listing": listing}


def asset(name: str) -> bytes:
    return (files(__package__) / name).read_bytes()


def script(*names: str) -> str:
    return "\n".join(asset(f"scripts/{name}.js").decode() for name in names)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(protection=protection, **values)
