"""What the page is made of: templates, scripts, photographs and the figures that it quotes."""

import base64
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ppml_hf.errors import listing
from ppml_hf.privacy import protection

_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters |= {"percent": lambda share, digits=0: f"{share:.{digits}%}", "listing": listing}


def asset(name: str) -> bytes:
    return (files(__package__) / name).read_bytes()


def script(*names: str) -> str:
    return "\n".join(asset(f"scripts/{name}.js").decode() for name in names)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(protection=protection, **values)


class Example(NamedTuple):
    """A photograph. The stock ViT has a class for each, and finds it."""

    file: str
    title: str
    credit: str

    @property
    def url(self) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode(asset(f'photographs/{self.file}')).decode()}"


# The first two come from scikit-image's data, and the third from scikit-learn's.
EXAMPLES = (
    Example("coffee.jpg", "an espresso", "Rachel Michetti, CC0"),
    Example("cat.jpg", "a cat", "Stefan van der Walt, CC0"),
    Example("temple.jpg", "the Summer Palace", "danielbuechele, CC BY 2.0"),
)


class Preset(NamedTuple):
    """A setting of Horio, Nishikawa and Kiya's Table I. A test holds it to result files, which are not installed."""

    title: str
    fixed_blocks: int
    fixed_pixels: int
    measured: float
    paper: float


PRESETS = (
    Preset("plain", 196, 768, 0.960, 0.9905),
    Preset("(196, 0)", 196, 0, 0.578, 0.9749),
    Preset("(120, 500)", 120, 500, 0.850, 0.9730),
    Preset("(0, 768)", 0, 768, 0.758, 0.8888),
    Preset("(60, 350)", 60, 350, 0.625, 0.8401),
    Preset("(0, 0)", 0, 0, 0.476, 0.6180),
)
