"""Asking a provider's server from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from ppml_hf.data.pictures.options import RenderingOptions
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Reading
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.predicting import predict_remotely as ask_about_pictures
from ppml_hf.errors import PpmlError
from ppml_hf.models.predictions import Ranking
from ppml_hf.models.tables.model import TableModel
from ppml_hf.models.tables.reading import open_questions
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.queries import fetch_model
from ppml_hf.noised_rows.owner.queries import predict_remotely as ask_about_rows
from ppml_hf.privacy.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.serving import wire
from ppml_hf.serving.owner.remote import Remote

if TYPE_CHECKING:
    import numpy as np
    from datasets import Dataset
    from pandas import DataFrame
    from PIL.Image import Image

    OnePicture = str | Path | bytes | Image | np.ndarray


class Client:
    """A connection to a provider's `ppml-hf serve`. Pictures are encrypted, and rows noised, before they are sent.

    It connects at the first question, and logs in once, if the server asks. The server sees every answer.

    Args:
        url: The server's address.
        auth: A user name and a password. By default those in the variable PPML_HF_AUTH, as user:password. To another
            machine, they travel over https alone.

    Example:
        >>> with ppml_hf.Client(url) as client:
        ...     ranking = client.classify("photo.png", key)
        >>> sorted(entry["label"] for entry in ranking)
        ['flower', 'temple']
    """

    def __init__(self, url: str, auth: tuple[str, str] | None = None) -> None:
        pair = isinstance(auth, tuple | list) and len(auth) == 2 and all(isinstance(part, str) for part in auth)
        if auth is not None and not pair:
            raise PpmlError('auth is a pair of texts: ("user", "password").')
        self._remote = Remote(url, auth)

    def describe(self) -> dict[str, Any]:
        """Ask what the server offers. Nothing of yours is sent.

        Returns:
            `pictures`: the id and geometry of the key that its picture model takes. `tables`: the schema of its table
            model, as a dict. Each is None where there is no such model. `fetchable`: whether `fetch_table_model` works.
        """
        return self._remote.ask(wire.DESCRIBE, {}, dict)

    @overload
    def classify(  # type: ignore[overload-overlap]  # to mypy, a path as text is a sequence of paths too
        self, pictures: "OnePicture", key: Key | str | Path, *, top_k: int = 5, **reading: Unpack[RenderingOptions]
    ) -> Ranking: ...

    @overload
    def classify(
        self,
        pictures: "Sequence[OnePicture]",
        key: Key | str | Path,
        *,
        top_k: int = 5,
        **reading: Unpack[RenderingOptions],
    ) -> list[Ranking]: ...

    def classify(
        self, pictures: Any, key: Key | str | Path, *, top_k: int = 5, **reading: Unpack[RenderingOptions]
    ) -> Ranking | list[Ranking]:
        """Encrypt pictures here, and have the server classify them. That hinders a glance, not a provider who tries.

        Args:
            pictures: A path, a file's bytes, a PIL picture or an array; or a list of those.
            key: The key that the server's model was trained under, or its file.
            top_k: How many classes to return for each picture.
            **reading: The `window` and `mask` of `PictureReading`, where the model records none.

        Returns:
            As from a `pipeline`: a list of {"label", "score"}, best first, or one such list for each picture of a list.
        """
        several = isinstance(pictures, Sequence) and not isinstance(pictures, str | bytes)
        given = pictures if several else [pictures]
        each = [Path(picture) if isinstance(picture, str) else picture for picture in given]
        key = Key.load(key) if isinstance(key, str | Path) else key
        rankings = ask_about_pictures(each, self._remote, key, top_k, **reading)
        return rankings if several else rankings[0]

    def fetch_table_model(self) -> TableModel:
        """Download the server's table model, if it may be published. Asking it here sends nothing and costs no ε.

        Returns:
            The model of summaries or of a study. One that holds released rows is refused.
        """
        return fetch_model(self._remote)

    def predict(
        self,
        table: "DataFrame | Dataset | str | Path",
        schema: Schema | Mapping[str, Any] | str | Path,
        epsilon: float,
        *,
        spend: str | None = None,
        person: str | None = None,
        per_row: bool = False,
        rows_per_person: int = 1,
        account: str = SHARED_ACCOUNT,
        budget: float | None = None,
        classifier: str | None = None,
        **reading: Unpack[Reading],
    ) -> list[Any]:
        """Charge the ledger, noise the rows' sensitive cells here, and have the server classify them.

        Clear columns are sent as they are, and the label is never sent. A query whose answers would be little more
        than guesses is refused before it is charged.

        Args:
            table: A DataFrame, a Dataset, or the path of a CSV, xlsx or Parquet file.
            schema: Your own `Schema`, its dict or its file. It decides what is noised; the server's is only compared.
            epsilon: The privacy loss ε of this query. Asking again spends it again.
            spend: "split" divides ε among the sensitive columns, and "one" gives it to one of them in each row. By
                default, whichever keeps more signal.
            person: The column that names each row's person, if the schema has none.
            per_row: Protect each row alone, although people seem to have several.
            rows_per_person: The most rows that one person has. They share ε.
            account: The ledger account that is charged.
            budget: Refuse to take the account past this total ε. It is remembered.
            classifier: A classifier other than the model's default.
            **reading: How to read the table, as for `plan_table`.

        Returns:
            A label for each row, in the table's order.

        Example:
            >>> with ppml_hf.Client(url) as client:
            ...     labels = client.predict(frame, schema, epsilon=4)
            >>> len(labels), sorted(set(labels))
            (120, ['No', 'Yes'])
        """
        spending = Spending(account, budget)
        noise = RowNoise(Schema.of(schema).with_person(person), epsilon, spend, rows_per_person)
        cells = open_questions(table, noise.schema, **reading)
        return ask_about_rows(cells, self._remote, noise, spending, classifier, per_row)

    def close(self) -> None:
        """End the connection. Leaving a `with` block does the same."""
        self._remote.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self._remote.url!r})"
