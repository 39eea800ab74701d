"""What stands between the network and the routes: the address, the login, and the size and shape of a call."""

import asyncio
import errno
import socket
from concurrent.futures import Future
from importlib.resources import files
from typing import Any

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ppml_hf.errors import PpmlError, argument, first_line, listing
from ppml_hf.serving import wire
from ppml_hf.serving.provider.service import CALLER_LEFT, ROUTES

SHAPE = 'A call is JSON of the form {"data": [request]}, with exactly one request.'


def check_address(host: str, port: int | None, may_be_public: bool) -> None:
    """Gradio tries only after the models have loaded, and calls every failure a busy port."""
    if not may_be_public and not wire.is_loopback(host):
        raise PpmlError(
            f"On {host!r}, anyone who reaches this machine could use its models. Set {wire.LOGIN}=user:password in the "
            f"environment, or pass {argument('no_login', True)} if they are meant for everyone."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), port or 0), family=family).close()
    except (OSError, TypeError) as error:  # a TypeError for a name that cannot be encoded
        code = getattr(error, "errno", None)
        if code in (errno.EADDRINUSE, errno.EACCES):
            state = "is already in use" if code == errno.EADDRINUSE else "is closed to this user"
            raise PpmlError(f"Port {port} {state}. Choose another with {argument('port')}.") from None
        raise PpmlError(
            f"This machine cannot listen on {host!r}: {first_line(error)}. "
            f"Give {argument('host')} one of its addresses, such as 127.0.0.1, or 0.0.0.0 for all of them."
        ) from None


def app_guards() -> dict[str, Any]:
    """Arguments of the FastAPI app."""
    return {
        "middleware": [Middleware(_Gate)],
        "dependencies": [Depends(_check_login), Depends(_check_call)],
        "exception_handlers": dict.fromkeys((_InterceptedError, RequestValidationError), _respond),
    }


class _Gate:
    """Refuses a request by its declared length, keeps pages out of caches, and tells when a caller has hung up."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("content-type", "").startswith("text/html"):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        if scope["type"] != "http":
            await self.app(scope, receive, send)
        elif refusal := _too_much(Headers(scope=scope), scope["path"]):
            await refusal(scope, receive, send)
        else:
            await self.app(scope, _watching(receive) if scope["method"] == "POST" else receive, send_uncached)


def _too_much(headers: Headers, path: str) -> Response | None:
    """Gradio's own cap covers uploaded files alone."""
    if "transfer-encoding" in headers:
        return _error(411, "A request must state its Content-Length.")
    if int(headers.get("content-length", 0)) > wire.MAX_REQUEST_BYTES:
        return _error(413, f"A request may have up to {wire.MAX_REQUEST_BYTES:,} bytes.")
    return _error(403, "This app stores no files.") if path.rstrip("/").endswith("/upload") else None


def _watching(receive: Receive) -> Receive:
    """After the body, the only message that can follow is that the connection has closed."""
    left: Future[None] = Future()
    closing: list[asyncio.Future[Message]] = []
    CALLER_LEFT.set(left)

    async def watched() -> Message:
        if closing:
            return await asyncio.shield(closing[0])
        message = await receive()
        if not message.get("more_body"):
            closing.append(asyncio.ensure_future(receive()))
            closing[0].add_done_callback(lambda _: left.set_result(None))
        return message

    return watched


class _InterceptedError(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


async def _respond(request: Request, error: Exception) -> Response:
    """FastAPI's own answer to a malformed body repeats that body."""
    return error.response if isinstance(error, _InterceptedError) else _error(400, SHAPE)


async def _check_login(request: Request) -> None:
    path = request.scope["route"].path
    if path == "/logout" and request.query_params.get("all_session") == "false":
        for token in request.cookies.values():  # Gradio forgets only its Secure cookie's, which plain http lacks
            request.app.tokens.pop(token, None)
    if path == "/" and not await request.app.is_authenticated(request):  # Gradio's form is silent on failure
        raise _InterceptedError(HTMLResponse((files(__package__) / "login.html").read_bytes()))


async def _check_call(request: Request) -> None:
    """One line for a call that fits no route. Gradio answers that with a 500, and a traceback in its log."""
    name, path = request.path_params.get("api_name"), request.url.path
    if request.method != "POST" or not (name or path.endswith("/queue/join")):
        return
    try:
        body = await request.json()
    except (ValueError, RecursionError):
        body = None
    routes = {number: route.api_name for number, route in request.app.get_blocks().fns.items()}
    number = body.get("fn_index") if isinstance(body, dict) else None
    if not (name in routes.values() if number is None else type(number) is int and number in routes):
        raise _InterceptedError(_error(404, f"There is no such route. This server has {listing(ROUTES)}."))
    if not isinstance(body, dict):
        raise _InterceptedError(_error(400, SHAPE))
    data = list(body.values()) if "/call/v2/" in path else body.get("data")  # that form names its arguments
    if not isinstance(data, list) or len(data) != 1:
        raise _InterceptedError(_error(400, SHAPE))
    if _names_a_file(data):
        raise _InterceptedError(_error(400, f"{SHAPE} It holds values, and never a file's `path`."))


def _names_a_file(data: list[Any]) -> bool:
    """Gradio takes any dictionary with a `path` for a file, and would go and look for it."""
    waiting = list(data)
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict) and "path" in value:
            return True
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
    return False
