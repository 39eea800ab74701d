"""A query: one picture, encrypted on this machine before a model or a provider's server sees it."""

from ppml_hf.owner.encrypted.cipher import encrypt_pixels
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.remote import Remote
from ppml_hf.public import wire
from ppml_hf.public.encrypted.descriptor import Descriptor
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.predictions import Ranking
from ppml_hf.public.pictures.files import Picture, name_of
from ppml_hf.public.pictures.pixels import Pixels, embedded_descriptor, encrypted_pixels, plain_pixels
from ppml_hf.public.pictures.window import require_same_window


def require_window(found: Descriptor, window: str | None, what: str) -> None:
    """A picture that is encrypted already cannot be given the model's window any more."""
    if window:
        require_same_window(found.window, window, f"{what} and the model")


def query_pixels(picture: Picture, key: Key, window: str | None = None, name: str = "The picture") -> Pixels:
    """The ciphertext of a picture. A PNG that `encrypt` wrote under this key is that already."""
    size, name = key.geometry.image_size, name_of(picture, name)
    if descriptor := embedded_descriptor(picture):
        key.require(descriptor, f"{name} was encrypted")
        require_window(descriptor, window, name)
        return encrypted_pixels(picture, size, name)
    return encrypt_pixels(plain_pixels(picture, size, name, window), key)


def ask_remote(remote: Remote, picture: Picture, key: Key, top: int = 5, window: str | None = None) -> Ranking:
    request = wire.picture_request(query_pixels(picture, key, window), key.id, top)
    try:
        ranking = remote.ask(wire.CLASSIFY_PICTURE, request, list)
        return [{"label": str(entry["label"]), "score": float(entry["score"])} for entry in ranking]
    except (KeyError, TypeError):
        raise PpmlError(f"{remote.url} did not answer with labels and scores.") from None
