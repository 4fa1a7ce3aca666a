"""Slicer's side of the worker process. Nothing here waits for long, and no thread or temporary scan is involved.

The two talk through a named pipe or a local socket, guarded by a random key. Hanging up ends the worker, even behind
the PythonSlicer launcher, which would leave it running if it were killed.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Client
from pathlib import Path
from typing import IO, Any

from fractmorph.errors import Cancelled, FractMorphError, InputError

from . import Messages
from .Errors import PackagesMissing, TorchMissing
from .Packages import NO_CONSOLE, privateFolder

_PAUSE_SECONDS = 0.01
_SECONDS_TO_CANCEL = 0.6
_SECONDS_TO_EXIT = 0.8
# PythonSlicer prints this whenever Python is killed, whatever the cause.
_LAUNCHERS_LAST_WORDS = "exit abnormally"
_ERRORS = {kind.__name__: kind for kind in (Cancelled, InputError, PackagesMissing, TorchMissing)}


@dataclass(eq=False)
class _Call:
    request: dict[str, Any]
    progress: tuple[str, float] = ("Starting", 0.0)
    sent: bool = False
    reply: dict[str, Any] | None = None


class WorkerClient:
    """Starts its process when first needed, and keeps it. Calls are answered in turn."""

    def __init__(self, *, privatePackages: bool = True) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._privatePackages = privatePackages
        self._connection: Any = None
        self._log: IO[bytes] | None = None
        self._address = ""
        self._key = ""
        self._ready = False
        self._calls: deque[tuple[_Call, Iterator[None]]] = deque()

    def call(self, function: str, **arguments: Any) -> Generator[tuple[str, float], None, Any]:
        """Run one of `WorkerFunctions`, pausing to give its stage and fraction. Closing the generator cancels it."""
        call = _Call({"function": function, "arguments": arguments})
        self._calls.append((call, self._exchange(call)))
        try:
            while call.reply is None:
                self._advance()
                yield call.progress
        finally:
            if call.reply is None:
                self._abandon(call)
        if "log" in call.reply:
            logging.error(call.reply["log"])
        if "error" in call.reply:
            raise _ERRORS.get(call.reply.get("kind", ""), FractMorphError)(call.reply["error"])
        return call.reply["answer"]

    def stop(self) -> None:
        """End the process. Calls that are under way count as cancelled."""
        while self._calls:
            call, _ = self._calls.pop()
            call.reply = {"error": "Cancelled.", "kind": "Cancelled"}
        self._endProcess()

    def _advance(self) -> None:
        call, exchange = self._calls[0]
        try:
            next(exchange, None)
        except (EOFError, OSError) as error:
            log = self._endProcess()
            lines = [line for line in log.splitlines() if line.strip() and _LAUNCHERS_LAST_WORDS not in line]
            reason = lines[-1].strip() if lines else "it may have run out of memory"
            call.reply = {"error": f"FractMorph's worker process stopped: {reason}. Try again.", "log": log or error}
        except BaseException:
            self.stop()
            raise
        if call.reply is not None:
            self._calls.popleft()

    def _exchange(self, call: _Call) -> Iterator[None]:
        if self.process is None or self.process.poll() is not None:
            self._endProcess()
            self._startProcess()
        while not self._connect():
            yield
        if not self._ready:
            yield from self._nextMessage()
            self._ready = True
        yield from Messages.sending(self._connection, call.request)
        call.request, call.sent = {}, True
        message = yield from self._nextMessage()
        while "progress" in message:
            call.progress = message["progress"]
            yield
            message = yield from self._nextMessage()
        call.reply = message

    def _nextMessage(self) -> Generator[None, None, dict[str, Any]]:
        while not self._connection.poll(_PAUSE_SECONDS):
            yield
        return (yield from Messages.receiving(self._connection))

    def _abandon(self, call: _Call) -> None:
        """Keep the process warm if it stops soon, and else end it."""
        if call is self._calls[0][0]:
            if call.sent:
                deadline = time.monotonic() + _SECONDS_TO_CANCEL
                with contextlib.suppress(OSError):
                    Messages.atOnce(Messages.sending(self._connection, {"cancel": True}))
                while call.reply is None and time.monotonic() < deadline:
                    self._advance()
            if call.reply is None:
                self._endProcess()
        self._calls = deque(entry for entry in self._calls if entry[0] is not call)

    def _startProcess(self) -> None:
        self._address, self._key = _newAddress(), secrets.token_hex(32)
        packages = [str(privateFolder())] if self._privatePackages else []
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [shutil.which("PythonSlicer") or sys.executable, str(Path(__file__).with_name("start.py"))],
            env=os.environ | {"FRACTMORPH_WORKER": json.dumps([self._address, self._key, packages])},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            creationflags=NO_CONSOLE,
        )
        atexit.register(self.stop)

    def _connect(self) -> bool:
        if self._connection is None:
            try:
                self._connection = Client(self._address, authkey=self._key.encode())
            except (FileNotFoundError, ConnectionRefusedError):
                if self.process is None or self.process.poll() is not None:
                    raise
                time.sleep(_PAUSE_SECONDS)
        return self._connection is not None

    def _endProcess(self) -> str:
        """Returns what the process printed."""
        if self.process is None or self._log is None:
            return ""
        deadline = time.monotonic() + _SECONDS_TO_EXIT
        with contextlib.suppress(EOFError, OSError):
            while not self._connect() and time.monotonic() < deadline:
                pass
        if self._connection:
            self._connection.close()
        try:
            self.process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        with self._log as log:
            log.seek(0)
            printed = log.read().decode(errors="replace")
        self.process = self._connection = self._log = None
        self._ready = False
        atexit.unregister(self.stop)
        return printed


def _newAddress() -> str:
    name = f"fractmorph-{secrets.token_hex(8)}"
    if sys.platform == "win32":
        return rf"\\.\pipe\{name}"
    if sys.platform == "linux":
        # An abstract name needs no file, and so no temporary folder with a short enough path.
        return f"\0{name}"
    return str(Path(tempfile.gettempdir(), name))


WORKER = WorkerClient()
"""The one that all logics use, so that it stays warm."""
