"""The backbone's pass over an owner's pictures. Features describe a picture closely, so they are private data."""

import hashlib
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.ledger import home
from ppml_hf.owner.pictures.reader import PictureReader
from ppml_hf.public.errors import PpmlError, first_line
from ppml_hf.public.models.backbone import Backbone

KEPT_DAYS = 7


class FeatureFile:
    """One row for each picture of a source, in a file without a name, so that neither memory nor a crash keeps it."""

    def __init__(self, file: IO[bytes], rows: int, width: int) -> None:
        self.shape, self.filled = (rows, width), np.zeros(rows, bool)  # a row that is not filled holds zeros
        self._file, self._row_bytes = file, 4 * width
        file.truncate(rows * self._row_bytes)

    def __setitem__(self, row: int, feature: NDArray[np.float32]) -> None:
        self._file.seek(row * self._row_bytes)
        self._file.write(feature.tobytes())
        self.filled[row] = True

    def __getitem__(self, rows: slice) -> NDArray[np.float32]:
        start, stop, _ = rows.indices(self.shape[0])
        self._file.seek(start * self._row_bytes)
        return np.frombuffer(self._file.read((stop - start) * self._row_bytes), np.float32).reshape(-1, self.shape[1])


class KeptFeatures:
    """What a dry run computed, so that the real run need not. Only the owner's user account can read the file.

    A feature is found by a digest of the backbone and its input, so a changed picture or model is computed afresh.
    """

    def __init__(self, database: sqlite3.Connection, keeping: bool) -> None:
        self._database, self._keeping = database, keeping
        database.execute("PRAGMA secure_delete = ON")
        database.execute("CREATE TABLE IF NOT EXISTS features (input BLOB PRIMARY KEY, feature BLOB, time REAL)")
        database.execute("CREATE TEMP TABLE met (input BLOB)")
        database.execute("DELETE FROM features WHERE time < ?", [time.time() - KEPT_DAYS * 86400])

    @staticmethod
    def path() -> Path:
        return home() / "features.sqlite"

    @classmethod
    @contextmanager
    def opened(cls, keeping: bool) -> Iterator["KeptFeatures"]:
        """If not `keeping`, the features that were met are deleted when the block ends well."""
        home().mkdir(parents=True, exist_ok=True, mode=0o700)
        if keeping:
            cls.path().touch(0o600)
        on_disk = cls.path().exists()
        try:
            with closing(sqlite3.connect(cls.path() if on_disk else "", 60, isolation_level=None)) as database:
                database.execute("PRAGMA synchronous = OFF")
                yield cls(database, keeping)
                if not keeping:
                    database.execute("DELETE FROM features WHERE input IN met")
                empty = not database.execute("SELECT 1 FROM features").fetchone()
        except sqlite3.Error as error:
            raise PpmlError(f"{cls.path()} cannot be used: {first_line(error)}. It is a cache, so delete it.") from None
        if on_disk and empty:
            cls.path().unlink(missing_ok=True)

    def find(self, digest: bytes) -> NDArray[np.float32] | None:
        found = self._database.execute("SELECT feature FROM features WHERE input = ?", [digest]).fetchone()
        if found:
            self._database.execute("INSERT INTO met VALUES (?)", [digest])
        return found and np.frombuffer(found[0], np.float32)

    def keep(self, digest: bytes, feature: NDArray[np.float32]) -> None:
        if self._keeping:
            self._database.execute("REPLACE INTO features VALUES (?, ?, ?)", [digest, feature.tobytes(), time.time()])


@contextmanager
def features_of(
    reader: PictureReader, wanted: NDArray[np.bool_], backbone: Backbone, window: str | None, keep: bool = False
) -> Iterator[FeatureFile]:
    """The features of the `wanted` rows. With `keep` they outlast the block; without, it uses up those kept before."""
    classifier = backbone.for_inference().classifier
    pending: list[tuple[int, Any, bytes]] = []
    # The public photographs' features stand for the config and the arithmetic, which the digest leaves out.
    prefix = backbone.id.digest.encode() + backbone.samples.tobytes()

    def prepare(picture: Any, _: Any, name: str) -> tuple[Any, bytes]:
        inputs = classifier.prepare(picture, name, window).contiguous()
        digest = hashlib.sha256(prefix + str(inputs.shape).encode())
        digest.update(inputs.numpy().data)
        return inputs, digest.digest()

    def run_pending() -> None:
        for (row, _, digest), feature in zip(pending, backbone.features([job[1] for job in pending]), strict=True):
            file[row] = feature
            kept.keep(digest, feature)
        pending.clear()

    with KeptFeatures.opened(keep) as kept, tempfile.TemporaryFile(dir=home()) as scratch:
        file = FeatureFile(scratch, len(wanted), backbone.width)
        for batch in reader.batches(prepare, "Computing features"):
            for row, (inputs, digest) in zip(batch.rows, batch.results, strict=True):
                if (feature := kept.find(digest)) is not None and wanted[row]:
                    file[row] = feature
                elif wanted[row]:
                    pending.append((row, inputs, digest))
                if len(pending) == classifier.batch_size:
                    run_pending()
        run_pending()
        if not file.filled.any():
            raise PpmlError(f"{reader.source} holds no labelled picture that can be read.")
        yield file
