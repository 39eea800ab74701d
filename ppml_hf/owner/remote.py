"""A connection to a provider's app."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ppml_hf.public import wire
from ppml_hf.public.errors import PpmlError, first_line

LOGIN = "PPML_HF_AUTH"  # user:password, in the environment so that no process list or history shows it
PATIENCE = 120


def login() -> tuple[str, str] | None:
    user, _, password = os.environ.get(LOGIN, "").partition(":")
    if bool(user) != bool(password):
        raise PpmlError(f"{LOGIN} must look like user:password.")
    return (user, password) if user else None


@contextmanager
def _talking(url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client passes on whatever its transport or a foreign server causes
        raise PpmlError(
            f"{url} did not answer as a ppml-hf app: {first_line(error)}\n"
            f"Check the URL and the network. A private app needs {LOGIN}=user:password in the environment."
        ) from None


@dataclass(frozen=True)
class Remote:
    """gradio_client logs in and finds the API. Queries then take Gradio's direct route, on that session.

    The client's own `predict` polls for its answer every 50 ms, which nearly doubles the time of a query.
    """

    url: str
    client: Any
    session: Any

    @staticmethod
    @contextmanager
    def connect(url: str) -> Iterator["Remote"]:
        import httpx
        from gradio_client import Client

        if not url.startswith(("http://", "https://")):
            raise PpmlError("--server takes a URL, such as http://127.0.0.1:7860.")
        # Left alone, the client reports the URL to its makers, and hands the user's Hub token to any server.
        os.environ["GRADIO_ANALYTICS_ENABLED"], auth = "False", login()
        with _talking(url):
            client = Client(url, token=False, analytics_enabled=False, auth=auth, download_files=False, verbose=False)
        client.close()
        with httpx.Client(base_url=client.src_prefixed, cookies=client.cookies, timeout=PATIENCE) as session:
            yield Remote(url, client, session)

    def ask(self, route: str, request: Any, kind: type) -> Any:
        with _talking(self.url):
            (reply,) = self.session.post(f"run/{route}", json={"data": [request]}).raise_for_status().json()["data"]
            error, answer = reply.get("error"), reply.get("answer")
        if error or not isinstance(answer, kind):
            raise PpmlError(f"{self.url} refused the query: {str(error)[:300]!r}")
        return answer

    def offer(self, what: str) -> Any:
        """What the server says of its model for `pictures` or `tables`."""
        if (offered := self.ask(wire.DESCRIBE, {}, dict).get(what)) is None:
            raise PpmlError(f"{self.url} serves no model for {what}.")
        return offered
