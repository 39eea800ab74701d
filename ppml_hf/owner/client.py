"""Asking a provider's server from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.encrypted.predicting import predict_remotely as ask_about_pictures
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.noised_rows.queries import predict_remotely as ask_about_rows
from ppml_hf.owner.remote import Remote
from ppml_hf.public import wire
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.predictions import Ranking
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.pictures.window import WindowLike
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.table_models.questions import open_questions
from ppml_hf.public.tables.schema import Schema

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
        auth: A user name and a password. By default those in the variable PPML_HF_AUTH, as user:password.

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
            model, as a dict. Each is None where there is no such model.
        """
        return self._remote.ask(wire.DESCRIBE, {}, dict)

    @overload
    def classify(  # type: ignore[overload-overlap]
        self, pictures: "OnePicture", key: Key | str | Path, *, top_k: int = 5, window: WindowLike = None
    ) -> Ranking: ...

    @overload
    def classify(
        self, pictures: "Sequence[OnePicture]", key: Key | str | Path, *, top_k: int = 5, window: WindowLike = None
    ) -> list[Ranking]: ...

    def classify(
        self, pictures: Any, key: Key | str | Path, *, top_k: int = 5, window: WindowLike = None
    ) -> Ranking | list[Ranking]:
        """Encrypt pictures here, and have the server classify them. That hinders a glance, not a provider who tries.

        Args:
            pictures: A path, a file's bytes, a PIL picture or an array; or a list of those.
            key: The key that the server's model was trained under, or its file.
            top_k: How many classes to return for each picture.
            window: For scans of more than 8 bits, where the model records no window: "auto", or (low, high).

        Returns:
            As from a `pipeline`: a list of {"label", "score"}, best first, or one such list for each picture of a list.
        """
        several = isinstance(pictures, Sequence) and not isinstance(pictures, str | bytes)
        each = [Path(own) if isinstance(own, str) else own for own in (pictures if several else [pictures])]
        key = Key.load(key) if isinstance(key, str | Path) else key
        rankings = ask_about_pictures(each, self._remote, key, top_k, window=window)
        return rankings if several else rankings[0]

    def predict(
        self,
        table: "DataFrame | Dataset | str | Path",
        schema: Schema | Mapping[str, Any] | str | Path,
        epsilon: float,
        *,
        spend: str = "split",
        person: str | None = None,
        rows_per_person: int = 1,
        account: str = SHARED_ACCOUNT,
        budget: float | None = None,
        classifier: str | None = None,
        **reading: Any,
    ) -> list[Any]:
        """Charge the ledger, noise the rows' sensitive cells here, and have the server classify them.

        Clear columns are sent as they are, and the label is never sent. Running the model at home costs no ε.

        Args:
            table: A DataFrame, a Dataset, or the path of a CSV, xlsx or Parquet file.
            schema: Your own `Schema`, its dict or its file. It decides what is noised; the server's is only compared.
            epsilon: The privacy loss ε of this query. Asking again spends it again.
            spend: "split" divides ε among the sensitive columns, and "one" gives it to one of them in each row.
            person: The column that names each row's person, if the schema has none. Without one, ε is per row.
            rows_per_person: The most rows that one person has. They share ε.
            account: The ledger account that is charged.
            budget: Refuse to take the account past this total ε. It is remembered.
            classifier: A classifier other than the model's default.
            reading: For a file, `encoding`, `header` and `decimal`. `renaming` translates columns and values.

        Returns:
            A label for each row, in the table's order.

        Example:
            >>> with ppml_hf.Client(url) as client:
            ...     labels = client.predict(frame, schema, epsilon=4)
            >>> len(labels), sorted(set(labels))
            (120, ['No', 'Yes'])
        """
        spending = Spending(account, budget)
        mechanism = RowNoise(Schema.of(schema).with_person(person), epsilon, spend, rows_per_person)
        cells = open_questions(table, mechanism.schema, **reading)
        labels, charged = ask_about_rows(cells, self._remote, mechanism, spending, classifier)
        say(str(charged))
        for caveat in mechanism.schema.published().caveats():
            warn(caveat)
        return labels

    def close(self) -> None:
        """End the connection. Leaving a `with` block does the same."""
        self._remote.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self._remote.url!r})"
