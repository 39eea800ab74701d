"""A connection to a provider's app."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ppml_hf.public import wire
from ppml_hf.public.errors import PpmlError, argument, first_line

PATIENCE = 120


@contextmanager
def _talking(url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client passes on whatever its transport or a foreign server causes
        raise PpmlError(
            f"{url} did not answer as a ppml-hf app: {first_line(error)}\n"
            f"Check the URL and the network. A private app needs {wire.LOGIN}=user:password in the environment."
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
        import gradio_client
        import httpx

        class Client(gradio_client.Client):
            # The stock client reports the URL to its makers, whatever it is told, unless a variable forbids it.
            analytics_enabled = property(lambda self: False, lambda self, value: None)

        if not url.startswith(("http://", "https://")):
            raise PpmlError(f"{argument('server')} takes a URL, such as http://127.0.0.1:7860.")
        auth = wire.login()
        with _talking(url):
            # Left alone, it hands the user's Hub token to any server.
            client = Client(url, token=False, auth=auth, download_files=False, verbose=False)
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
