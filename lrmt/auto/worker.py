"""A job in a process of its own, which can be ended whatever it is doing and never outlives its parent."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from lrmt.errors import InputError, RunError

log = logging.getLogger(__name__)

COMMAND = [sys.executable, "-P", "-m", "lrmt.auto.jobs"]  # -P: no module of the working directory is run
T = TypeVar("T")


class Worker:
    def __init__(self, name: str, request: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        self.began, self._last_line = time.monotonic(), ""
        self._scratch = tempfile.TemporaryDirectory(prefix="lrmt-auto-", ignore_cleanup_errors=True)
        self._answer = Path(self._scratch.name, "answer.json")
        self._process = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",  # text, in which each state of a progress bar is a line
            env={**os.environ, **_temporary_files_in(self._scratch.name), **environment},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._relay = threading.Thread(target=self._pass_on_log, args=(name,), daemon=True)
        self._relay.start()
        assert self._process.stdin
        with suppress(BrokenPipeError):  # not on the command line, since a location may hold a password
            self._process.stdin.write(json.dumps({**request, "scratch": self._scratch.name}) + "\n")
            self._process.stdin.flush()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def answer(self) -> dict[str, Any] | None:
        """`value`, `refused` or `error`; None while it works."""
        status = self._process.poll()
        if self._answer.exists():
            return json.loads(self._answer.read_bytes())
        if status is None:
            return None
        self._relay.join(0.5)
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return {
            "error": f"its process {how}" + (f" after: {self._last_line:.200}" if self._last_line else "")
        }

    def end(self) -> None:
        if self._process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(self._process.pid)
                process.suspend()  # so that it starts nothing more
                _kill_descendants(process)
            self._process.kill()
        elif sys.platform != "win32":  # what a crashed job had started is no longer below it
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with suppress(BrokenPipeError):
            assert self._process.stdin
            self._process.stdin.close()
        self._scratch.cleanup()

    def _pass_on_log(self, name: str) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if text := line.rstrip():
                    self._last_line = text
                    log.info(f"  {name}: {text}")


def _temporary_files_in(scratch: str) -> dict[str, str]:
    """A killed job removes nothing itself. Ray's sockets stay where they were: their paths must be short."""
    usual = tempfile.gettempdir() if sys.platform == "linux" else "/tmp"
    return {"TMPDIR": scratch, "RAY_TMPDIR": os.environ.get("RAY_TMPDIR", usual)}


def serve(work: Callable[[dict[str, Any]], Any]) -> None:
    """The other end: do the one request on standard input, answer, and wait to be ended."""
    request = json.loads(sys.stdin.buffer.readline())
    guard = threading.Thread(target=_end_with_parent, args=(request["scratch"],), daemon=True)
    guard.start()
    try:
        answer = {"value": work(request)}
    except InputError as error:
        answer = {"refused": one_line(error)}
    except Exception as error:
        if os.environ.get("LRMT_VERBOSE"):
            log.exception(error)
        answer = {"error": one_line(error)}
    draft = Path(request["scratch"], "draft.json")
    draft.write_text(json.dumps(answer))
    draft.replace(draft.with_name("answer.json"))
    guard.join()


def one_line(error: Exception) -> str:
    kind = "" if isinstance(error, InputError | RunError) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(str(error).split()):.400}"


def in_background(function: Callable[[], T]) -> "Future[T]":
    """On a thread that may be given up on: unlike an executor's, it does not hold up the process's end."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _end_with_parent(scratch: str) -> None:
    while os.read(0, 1):  # the pipe closes however the parent ends
        pass
    _kill_descendants(psutil.Process())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _kill_descendants(process: psutil.Process) -> None:
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
