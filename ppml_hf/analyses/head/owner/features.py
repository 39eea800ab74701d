"""The backbone's pass over an owner's pictures. Features describe a picture closely, so they are private data."""

import hashlib
import sqlite3
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppml_hf.analyses.head.site import Examples
from ppml_hf.data.pictures.decoding import plain_image, rendering_of
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.data.pictures.rendering import ORDINARY
from ppml_hf.errors import PpmlError, argument, first_line
from ppml_hf.models.pictures.backbone import Backbone, Extractor
from ppml_hf.privacy.owner.ledger import home
from ppml_hf.storage.room import writing

KEPT_DAYS = 7
CACHE_NAME = "features.sqlite"
STRAY_COLOUR = 8  # of 255. Under a tenth of CIFAR-10's photographs keep within this of one tint
ROUNDING_COLOUR = 2  # of 255: what compression leaves in a grey picture
MIXED_FROM = 0.1  # of the pictures. With fewer of one kind, an owner's majority leaves no doubt
SECONDS_A_DAY = 86400
Colouring = Literal["grey", "tinted", "colour"]


class FeatureCache:
    """Features that outlast a run, by a digest of the backbone and its input. Only the owner can read the file."""

    def __init__(self, database: sqlite3.Connection, keeping: bool) -> None:
        self._database, self._keeping = database, keeping

    @classmethod
    @contextmanager
    def opened(cls, keeping: bool, folder: Path | None = None) -> Iterator["FeatureCache"]:
        """If not `keeping`, the features of the pictures that were met are deleted when the block ends well.

        A study names its own `folder`, where they do not expire.
        """
        path = (folder or home()) / CACHE_NAME
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if keeping:
            path.touch(0o600)
        on_disk = path.exists()
        try:
            with closing(sqlite3.connect(path if on_disk else "", 60, isolation_level=None)) as database:
                database.executescript(
                    "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; CREATE TEMP TABLE met (input BLOB);"
                    "CREATE TABLE IF NOT EXISTS features (input BLOB PRIMARY KEY, feature BLOB, time REAL);"
                )
                if folder is None:
                    database.execute("DELETE FROM features WHERE time < ?", [time.time() - KEPT_DAYS * SECONDS_A_DAY])
                yield cls(database, keeping)
                if not keeping:
                    database.execute("DELETE FROM features WHERE substr(input, 1, 32) IN met")
                empty = not database.execute("SELECT 1 FROM features").fetchone()
        except sqlite3.Error as error:
            raise PpmlError(
                f"{path} cannot be used: {first_line(error)}. Make room on its disk, or delete it: it is a cache."
            ) from None
        if on_disk and empty:
            path.unlink(missing_ok=True)

    def find(self, digest: bytes, layer: int) -> NDArray[np.float32] | None:
        self._database.execute("INSERT INTO met VALUES (?)", [digest])
        key = [digest + layer.to_bytes(2)]
        found = self._database.execute("SELECT feature FROM features WHERE input = ?", key).fetchone()
        return found and np.frombuffer(found[0], np.float32)

    def keep(self, digest: bytes, layer: int, feature: NDArray[np.float32]) -> None:
        if self._keeping:
            row = [digest + layer.to_bytes(2), feature.tobytes(), time.time()]
            self._database.execute("REPLACE INTO features VALUES (?, ?, ?)", row)


@dataclass(frozen=True)
class _Decoded:
    image: Image.Image  # at the model's size
    digest: bytes
    colouring: Colouring
    eight_bit: bool


class FeatureReader:
    """A source's features at any of `layers`, in files without a name, so that neither memory nor a crash keeps them.

    `read` decodes every picture. A layer that it did not run is computed when it is first asked for. A picture's
    feature is the same whenever it is computed, so the order changes no answer.
    """

    def __init__(
        self,
        source: TrainingPictures,
        backbone: Backbone,
        layers: tuple[int, ...],
        kept: FeatureCache,
        files: ExitStack,
    ) -> None:
        self._source, self._backbone, self._layers, self._kept, self._files = source, backbone, layers, kept, files
        self._extractor = cache(partial(Extractor, backbone))
        self._stored: dict[int, tuple[NDArray[np.float32], NDArray[np.bool_]]] = {}
        self._pending: dict[int, list[tuple[int, _Decoded]]] = defaultdict(list)
        self.digests: dict[int, bytes] = {}  # of each picture that was read, by its row

    def read(self, wanted: NDArray[np.bool_], guessing: bool = True, of_one_kind: bool = False) -> Examples:
        """Of several layers, `guessing` runs the one that the planner will probably choose, and so decodes only once.

        A study must not guess: a later pause would tell the provider that the guess, and so the majority, was another.
        `of_one_kind` refuses a mix of grey and colour pictures where the layer is left to the planner.
        """
        monochrome, eight_bit = np.zeros((2, len(wanted)), bool)
        kinds, many = Counter[Colouring](), MIXED_FROM * wanted.sum()
        for batch in self._source.pictures.batches(self._decode, "Computing features", wanted=wanted):
            kinds.update(picture.colouring for picture in batch.results)
            if of_one_kind and len(self._layers) > 1 and min(kinds["grey"], kinds["colour"]) > many:
                raise _mixed(self._source.pictures.name)
            likely = self._layers[-1 if 2 * kinds["colour"] < kinds.total() else 0]
            for row, picture in zip(batch.rows, batch.results, strict=True):
                self.digests[row], eight_bit[row] = picture.digest, picture.eight_bit
                monochrome[row] = picture.colouring != "colour"
                if guessing or len(self._layers) == 1:
                    self._request(likely, row, picture)
        self._finish()
        if not self.digests:
            raise PpmlError(f"{self._source.pictures.name} holds no labelled picture that can be read.")
        self._readable, labels = np.isin(np.arange(len(wanted)), list(self.digests)), self._source.labels.copy()
        labels[~self._readable] = -1
        return Examples(self._of_layer, labels, self._source.people, monochrome, eight_bit)

    def _of_layer(self, layer: int) -> NDArray[np.float32]:
        values, filled = self._file(layer)
        if (missing := self._readable & ~filled).any():
            for row in np.flatnonzero(missing).tolist():
                missing[row] = not self._found(layer, row)
            pictures = replace(self._source.pictures, skipped=[])
            for batch in pictures.batches(self._decode, "Computing features", wanted=missing) if missing.any() else ():
                for row, picture in zip(batch.rows, batch.results, strict=True):
                    if picture.digest == self.digests[row]:
                        self._request(layer, row, picture)
            self._finish()
            if not filled[self._readable].all():
                raise PpmlError(f"Pictures of {pictures.name} changed while they were read. Run this again.")
        return values

    def _decode(self, picture: Any, _: object, name: str) -> _Decoded:
        rendering = self._source.pictures.reading.rendering
        image = self._backbone.fitted(plain_image(picture, name, rendering))
        digest = hashlib.sha256(self._backbone.id.fingerprint.encode() + image.tobytes()).digest()
        return _Decoded(image, digest, colouring_of(image), rendering_of(picture, rendering) == ORDINARY)

    def _file(self, layer: int) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        if layer not in self._stored:
            rows, width = len(self._source.labels), self._backbone.space(layer).width
            with writing(home()):  # a full disk must fail here, and not in the map
                file = self._files.enter_context(tempfile.TemporaryFile(dir=home()))  # noqa: SIM115
                file.writelines(np.zeros(width, np.float32).tobytes() for _ in range(rows))
                file.flush()
            self._stored[layer] = np.memmap(file, np.float32, "r+", shape=(rows, width)), np.zeros(rows, bool)
        return self._stored[layer]

    def _found(self, layer: int, row: int) -> bool:
        if (feature := self._kept.find(self.digests[row], layer)) is not None:
            values, filled = self._file(layer)
            values[row], filled[row] = feature, True
        return feature is not None

    def _request(self, layer: int, row: int, picture: _Decoded) -> None:
        if not self._found(layer, row):
            self._pending[layer].append((row, picture))
            if len(self._pending[layer]) == self._extractor(layer).classifier.batch_size:
                self._run(layer)

    def _run(self, layer: int) -> None:
        jobs, (values, filled) = self._pending.pop(layer), self._file(layer)
        features = self._extractor(layer)([picture.image for _, picture in jobs])
        for (row, picture), feature in zip(jobs, features, strict=True):
            values[row], filled[row] = feature, True
            self._kept.keep(picture.digest, layer, feature)

    def _finish(self) -> None:
        for layer in list(self._pending):
            self._run(layer)


@contextmanager
def features_of(
    source: TrainingPictures, backbone: Backbone, layers: tuple[int, ...], keep: bool, folder: Path | None = None
) -> Iterator[FeatureReader]:
    """With `keep` they outlast the block. Without, it uses up those that were kept before."""
    home().mkdir(parents=True, exist_ok=True, mode=0o700)
    with FeatureCache.opened(keep, folder) as kept, ExitStack() as files:
        yield FeatureReader(source, backbone, layers, kept, files)


def colouring_of(image: Image.Image) -> Colouring:
    """It goes by four fifths of a picture, as a scan may have notes in colour. In a tint, colour follows brightness."""
    pixels = np.asarray(image.resize((32, 32), Image.Resampling.BOX), np.float64).reshape(-1, 3)
    brightness = pixels.mean(1)
    colour, curve = pixels - brightness[:, None], np.vander(brightness / 255, 3)
    usual = np.quantile(np.ptp(colour, axis=1), 0.8)
    if usual < STRAY_COLOUR:
        return "grey" if usual < ROUNDING_COLOUR else "tinted"
    stray = colour - curve @ np.linalg.lstsq(curve, colour, rcond=None)[0]
    return "tinted" if np.quantile(np.ptp(stray, axis=1), 0.8) < STRAY_COLOUR else "colour"


def is_monochrome(image: Image.Image) -> bool:
    return colouring_of(image) != "colour"


def _mixed(source: str) -> PpmlError:
    return PpmlError(
        f"{source} holds both grey and colour pictures. Left to itself, each owner's summary could then read another "
        "layer of the backbone, and they would not pool. Agree with the other owners on "
        f"{argument('features', 'middle')}, which suits scans, or {argument('features', 'final')}, which suits "
        "photographs. A dry run compares the two. No ε was spent."
    )
