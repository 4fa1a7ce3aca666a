"""Child processes that run a batch's jobs on this machine, so that a crash costs one case and not the batch.

They are plain subprocesses. `multiprocessing` would import the caller's script again, and run it if it has no guard.
"""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import IO, Any

from ..threads import core_count

# Ctrl-C reaches every process in the terminal. Only the parent should answer it, by stopping its children.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_START = f"{_IGNORE_CTRL_C}; import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


class ProcessPool(Executor):
    """Processes that share the cores equally. A call whose process dies raises `BrokenExecutor`; the rest go on."""

    def __init__(self, count: int) -> None:
        self._environment = os.environ.copy()
        if count > 1:
            self._environment |= dict.fromkeys(_THREAD_LIMITS, str(core_count() // count))
        self._callers = ThreadPoolExecutor(count)
        self._started: list[_Process] = []
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        """Give it no more calls at once than it has processes."""
        if self._idle.empty():
            self._started.append(_Process(self._environment))
            self._idle.put(self._started[-1])
        return self._callers.submit(self._call, self._idle.get(), partial(function, *arguments, **keywords))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop at once, whatever is under way."""
        for process in self._started:
            process.stop()
        self._callers.shutdown()

    def _call(self, process: _Process, call: Callable[[], Any]) -> Any:
        value, error = process.answer(call)
        self._idle.put(process)
        if error:
            raise error
        return value


class _Process:
    def __init__(self, environment: dict[str, str]) -> None:
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        self._popen: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def answer(self, call: Callable[[], Any]) -> tuple[Any, Exception | None]:
        """The call's value, or the error that it raised. Raises `BrokenExecutor` if no answer can be read."""
        try:
            _send(self._popen.stdin, call)
            return pickle.load(self._popen.stdout)
        except Exception as error:
            self.stop()
            raise BrokenExecutor(f"exit code {self._popen.returncode}") from error

    def stop(self) -> None:
        self._popen.kill()
        # Where Python is started by a launcher, that is what was killed; the end of its input stops the child itself.
        with suppress(OSError):
            self._popen.stdin.close()
        self._popen.stdout.close()
        self._popen.wait()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """The child's whole life. It ends with its input, even during a call, so it never outlives its parent."""
    # The pipes become private: libraries print to stdout, and on Windows a pending read of stdin blocks DLL loading.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    waiting: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
    threading.Thread(target=_answer_each, args=(waiting, answers), daemon=True).start()
    with suppress(EOFError):
        while True:
            waiting.put(pickle.load(calls))
    os._exit(0)


def _answer_each(waiting: queue.SimpleQueue[Callable[[], Any]], answers: IO[bytes]) -> None:
    try:
        while True:
            _send(answers, _answer(waiting.get()))
    finally:
        # Otherwise the parent would wait for ever for an answer that could not be sent.
        os._exit(1)


def _answer(call: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return call(), None
    except Exception as error:
        return None, error
