"""A connection to a provider's app."""

import os
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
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
    except PpmlError:
        raise
    except Exception as error:  # the client passes on whatever its transport or a foreign server causes
        raise PpmlError(
            f"{url} did not answer as a ppml-hf app: {first_line(error)}\n"
            f"Check the URL and the network. A private app needs {LOGIN}=user:password in the environment."
        ) from None


@dataclass(frozen=True)
class Remote:
    url: str
    client: Any

    @staticmethod
    @contextmanager
    def connect(url: str) -> Iterator["Remote"]:
        from gradio_client import Client

        if not url.startswith(("http://", "https://")):
            raise PpmlError("--server takes a URL, such as http://127.0.0.1:7860.")
        # Left alone, the client reports the URL to its makers, and hands the user's Hub token to any server.
        os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
        with _talking(url):
            client = Client(
                url,
                token=False,
                analytics_enabled=False,
                auth=login(),
                download_files=False,
                verbose=False,
                ssl_verify=ssl.create_default_context(),  # or each request loads the certificates again
                httpx_kwargs={"timeout": PATIENCE},
            )
        with closing(client):
            yield Remote(url, client)

    def ask(self, route: str, request: Any, kind: type) -> Any:
        with _talking(self.url):
            reply = self.client.predict(request, api_name=f"/{route}")
            error, answer = reply.get("error"), reply.get("answer")
        if error or not isinstance(answer, kind):
            raise PpmlError(f"{self.url} refused the query: {str(error)[:300]!r}")
        return answer

    def offer(self, what: str) -> Any:
        """What the server says of its model for `pictures` or `tables`."""
        if (offered := self.ask(wire.DESCRIBE, {}, dict).get(what)) is None:
            raise PpmlError(f"{self.url} serves no model for {what}.")
        return offered
