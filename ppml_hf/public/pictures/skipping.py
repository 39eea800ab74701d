"""Going on past a picture that cannot be read, where a model is asked about many."""

from ppml_hf.public.errors import BadPictureError, argument
from ppml_hf.public.reporting import warn


def skip_or_raise(error: BadPictureError, skip_bad: bool, several: bool = True) -> None:
    if not skip_bad:
        advice = f" To go on without such pictures, pass {argument('skip_bad', True)}." if several else ""
        raise BadPictureError(f"{error}{advice}") from None
    warn(f"Skipped: {error}")
