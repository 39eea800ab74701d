"""A connection to a provider's server. It sends the query and, if asked, the login: never a Hub token."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from ppml_hf.errors import PpmlError, first_line
from ppml_hf.serving import wire

PATIENCE = 120  # seconds


class Remote:
    """It logs in when the server asks for it: once, and again only if that login ends, as it does at a restart.

    Queries take Gradio's direct route. gradio_client polls for its answers, which nearly doubles a query's time.
    """

    def __init__(self, url: str, auth: wire.Login | None = None) -> None:
        address = _address(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")  # messages show it
        self._auth = auth or wire.login()
        self._auth_name = "the login that you passed" if auth else f"the login in {wire.LOGIN}"
        unencrypted, local = address.scheme == "http", wire.is_loopback(address.host)
        can_be_overheard = unencrypted and not local
        if can_be_overheard and (self._auth or address.userinfo):
            raise PpmlError(
                f"{self} is plain http on another machine, so anyone on the way could read "
                f"{self._auth_name if self._auth else 'the password in the URL'}. Use the server's https address, or "
                "reach it through `ssh -L 7860:127.0.0.1:7860 HOST` as http://127.0.0.1:7860. Nothing was sent."
            )
        # A proxy from the environment would take even a local request to another machine.
        self._session = httpx.Client(base_url=address, timeout=PATIENCE, trust_env=not (unencrypted and local))

    @staticmethod
    @contextmanager
    def connect(server: "str | Remote") -> Iterator["Remote"]:
        """A connection to a URL for the length of the block. One that is already open is used, and left open."""
        remote = server if isinstance(server, Remote) else Remote(server)
        try:
            yield remote
        finally:
            if remote is not server:
                remote.close()

    def close(self) -> None:
        self._session.close()

    def __str__(self) -> str:
        return self.url

    def ask(self, route: str, request: Any, kind: type) -> Any:
        path, body = f"gradio_api/run/{route}", {"data": [request]}
        response = self._post(path, json=body)
        if response.status_code == httpx.codes.UNAUTHORIZED:
            self._log_in()
            response = self._post(path, json=body)
        reply = self._reply(response)
        if error := reply.get("error"):
            raise PpmlError(f"{self} refused the query: {str(error)[:300]!r}")
        if not isinstance(reply.get("answer"), kind):
            raise self._foreign(response)
        return reply["answer"]

    def offer(self, what: str) -> Any:
        """What the server says of its model for `pictures` or `tables`."""
        if (offered := self.ask(wire.DESCRIBE, {}, dict).get(what)) is None:
            raise PpmlError(f"{self} serves no model for {what}.")
        return offered

    def _post(self, path: str, **content: Any) -> httpx.Response:
        try:
            return self._session.post(path, **content)
        except httpx.TimeoutException:
            raise PpmlError(f"{self} did not answer within {PATIENCE} seconds. Try again later.") from None
        except httpx.HTTPError as error:
            raise PpmlError(
                f"{self} cannot be reached: {first_line(error).rstrip('.')}. Check the URL and the network."
            ) from None

    def _log_in(self) -> None:
        if self._auth is None:
            raise PpmlError(f"{self} asks for a login. Set {wire.LOGIN}=user:password in the environment.")
        user, password = self._auth
        response = self._post("login", data={"username": user, "password": password})
        if response.status_code in (httpx.codes.BAD_REQUEST, httpx.codes.UNAUTHORIZED):
            raise PpmlError(f"{self} refused {self._auth_name}: the user name or the password is wrong.")
        if not response.is_success:
            raise self._foreign(response)

    def _reply(self, response: httpx.Response) -> dict[str, Any]:
        if response.is_redirect:
            target = response.headers.get("location", "")[:300]
            raise PpmlError(f"{self} redirects to {target!r}. If you trust that server, pass its URL.")
        try:
            body = response.json()
            (reply,) = body["data"] if response.is_success else [{"error": body["error"]}]
            return dict(reply)
        except (KeyError, TypeError, ValueError, RecursionError):
            raise self._foreign(response) from None

    def _foreign(self, response: httpx.Response) -> PpmlError:
        advice = "It may be starting or down: try again later." if response.is_server_error else "Check the URL."
        return PpmlError(f"{self} did not answer as a ppml-hf server does (HTTP {response.status_code}). {advice}")


def _address(url: str) -> httpx.URL:
    """The server's URL without what a browser's address bar adds, such as ?__theme=dark."""
    try:
        address = httpx.URL(url.strip())
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address.copy_with(query=None, fragment=None)
    except (httpx.InvalidURL, AttributeError, ValueError):
        pass
    raise PpmlError("A server is named by its URL, such as http://127.0.0.1:7860.")
