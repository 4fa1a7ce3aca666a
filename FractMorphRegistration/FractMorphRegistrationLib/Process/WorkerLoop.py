"""The worker's side of the connection. It runs one function at a time, and ends when Slicer hangs up or dies."""

from __future__ import annotations

import os
import queue
import sys
import threading
import traceback
from typing import Any

from fractmorph.errors import FractMorphError
from fractmorph.progress import Progress

from . import Messages
from .WorkerFunctions import FUNCTIONS

_SECONDS_TO_TIDY_UP = 0.4


class WorkerLoop:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._working = threading.Lock()
        self._sending = threading.Lock()

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        self._send({"ready": True})
        while True:
            # Not kept in a variable, so that an idle worker holds no scan.
            self._send(self._answer(self._requests.get()))
            # Torch keeps the GPU memory that a call has used, which Slicer needs for its views.
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

    def _listen(self) -> None:
        try:
            while True:
                self._accept(Messages.atOnce(Messages.receiving(self._connection)))
        except (EOFError, OSError):
            self._cancelled.set()
            self._working.acquire(timeout=_SECONDS_TO_TIDY_UP)
        except Exception:
            traceback.print_exc()
        os._exit(0)

    def _accept(self, message: dict[str, Any]) -> None:
        if "cancel" in message:
            self._cancelled.set()
        else:
            self._cancelled.clear()
            self._requests.put(message)

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        progress = Progress(lambda *state: self._send({"progress": state}), self._cancelled.is_set)
        try:
            with self._working:
                return {"answer": FUNCTIONS[request["function"]](progress, **request["arguments"])}
        except FractMorphError as error:
            return {"error": str(error), "kind": type(error).__name__}
        except MemoryError:
            return {"error": "There is not enough memory. Close other programs, or crop the images."}
        except Exception as error:
            return {"error": f"FractMorph failed: {error!r}. The log has details.", "log": traceback.format_exc()}

    def _send(self, message: dict[str, Any]) -> None:
        with self._sending:
            Messages.atOnce(Messages.sending(self._connection, message))
