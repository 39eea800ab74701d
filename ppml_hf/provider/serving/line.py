"""A bounded waiting line for one thread."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ppml_hf.public.errors import PpmlError

Result = TypeVar("Result")


class Line:
    def __init__(self, places: int) -> None:
        self._places = threading.BoundedSemaphore(places)
        self._worker = ThreadPoolExecutor(1)

    def in_turn(self, work: Callable[[], Result]) -> Result:
        """Wait for the work's result, or refuse at once if the line is full."""
        if not self._places.acquire(blocking=False):
            raise PpmlError("The server is busy. Try again in a moment.")
        try:
            return self._worker.submit(work).result()
        finally:
            self._places.release()
