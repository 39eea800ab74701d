"""A cap on the size of requests. Gradio's own covers uploaded files alone."""

from typing import Any

from starlette.responses import JSONResponse

from ppml_hf.public.wire import MAX_REQUEST_BYTES


class BodyLimit:
    """ASGI middleware that refuses a request by its declared length, before reading it."""

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        headers = dict(scope.get("headers", ()))
        if b"transfer-encoding" in headers:
            answer = JSONResponse({"error": "A request must state its Content-Length."}, 411)
        elif int(headers.get(b"content-length", 0)) > MAX_REQUEST_BYTES:
            answer = JSONResponse({"error": f"A request may have up to {MAX_REQUEST_BYTES:,} bytes."}, 413)
        elif scope.get("path", "").rstrip("/").endswith("/upload"):
            answer = JSONResponse({"error": "This app stores no files."}, 403)
        else:
            answer = self.app
        await answer(scope, receive, send)
