"""Finding the classes of one dataset or model among those of another. Their numbers mean nothing there."""

from collections.abc import Sequence

from ppml_hf.public.pictures.columns import class_key


def places_among(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Where each name stands in `known`, whatever its case and spacing. None where it does not."""
    exact = {name: place for place, name in reversed(list(enumerate(known)))}
    alike = {class_key(name): place for name, place in exact.items()}
    return [exact.get(name, alike.get(class_key(name))) for name in names]
