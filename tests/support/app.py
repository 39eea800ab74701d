"""The web app in a process of its own."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def serving(*command: object, env: Any = None, **options: Any) -> Iterator[str]:
    """Yield the URL of the app that `python *command` starts."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        env = {**(env or os.environ), "GRADIO_SERVER_PORT": str(free.getsockname()[1]), "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        [sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True, env=env, **options
    ) as app:
        try:
            url = next((match[1] for line in app.stdout or () if (match := re.search(r"on (http://\S+)", line))), None)
            assert url, "the app ended before it served"
            yield url
        finally:
            app.kill()
