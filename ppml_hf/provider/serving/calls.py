"""One-line errors for calls that fit no route. Gradio answers those with a 500, and a traceback in its log."""

from typing import Any

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from ppml_hf.provider.serving.service import ROUTES
from ppml_hf.public.errors import listing

SHAPE = 'A call is JSON of the form {"data": [request]}, with exactly one request.'


class BadCallError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


async def _check(request: Request) -> None:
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
        raise BadCallError(404, f"There is no such route. This server has {listing(ROUTES)}.")
    if not isinstance(body, dict):
        raise BadCallError(400, SHAPE)
    data = list(body.values()) if "/call/v2/" in path else body.get("data")  # that form names its arguments
    if not isinstance(data, list) or len(data) != 1:
        raise BadCallError(400, SHAPE)
    if _names_a_file(data):
        raise BadCallError(400, f"{SHAPE} It holds values, and never a file's `path`.")


def _names_a_file(data: list[Any]) -> bool:
    """Gradio takes any dictionary with a `path` for a file, and would go and look for it."""
    waiting = list(data)
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict) and "path" in value:
            return True
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return False


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    """FastAPI's own answer to a malformed body repeats that body."""
    refusal = error if isinstance(error, BadCallError) else BadCallError(400, SHAPE)
    return JSONResponse({"error": refusal.message}, refusal.status)


def call_checks() -> dict[str, Any]:
    """Arguments of the FastAPI app."""
    handlers = dict.fromkeys((BadCallError, RequestValidationError), _refuse)
    return {"dependencies": [Depends(_check)], "exception_handlers": handlers}
