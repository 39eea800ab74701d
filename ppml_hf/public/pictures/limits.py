"""What a picture file must keep to, whichever library decodes it."""

from collections.abc import Iterator
from contextlib import contextmanager

from ppml_hf.public.errors import BadPictureError

MAX_PIXELS = 170_000_000


def too_large(name: str) -> BadPictureError:
    return BadPictureError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(name)


def check_frames(count: int, name: str) -> None:
    if count > 1:
        raise BadPictureError(
            f"{name} holds {count:,} pages or frames, and a model takes one picture. "
            "Save each frame that you want as a file of its own."
        )


@contextmanager
def extra(called: str, name: str, kind: str) -> Iterator[None]:
    """Around the import of a decoder that is installed only on request."""
    try:
        yield
    except ImportError:
        raise BadPictureError(
            f"{name} is {kind}, which needs the `{called}` extra: pip install 'ppml-hf[{called}]'."
        ) from None
