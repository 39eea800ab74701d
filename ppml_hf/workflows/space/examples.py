"""The example photographs. The stock ViT has a class for each, and finds it."""

import base64
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Example:
    file: str
    title: str
    credit: str

    @property
    def url(self) -> str:
        jpeg = (files(__package__) / "photographs" / self.file).read_bytes()
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


# The first two come from scikit-image's data, and the third from scikit-learn's.
EXAMPLES = (
    Example("coffee.jpg", "an espresso", "Rachel Michetti, CC0"),
    Example("cat.jpg", "a cat", "Stefan van der Walt, CC0"),
    Example("temple.jpg", "the Summer Palace", "danielbuechele, CC BY 2.0"),
)
