"""One writer for a folder, with no lock left behind by a writer that was killed."""

import _thread
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lrmt.errors import InputError, RunError
from lrmt.storage import Folder

LOCK = ".lock"
HEARTBEAT_SECONDS = 2.0
LEASE_SECONDS = 15.0


@contextmanager
def sole_writer(folder: Folder) -> Iterator[None]:
    with _file_lock(folder) if folder.is_local else _lease(folder):
        yield


def _busy(folder: Folder) -> InputError:
    return InputError(f"another process is writing to {folder}; wait for it or choose another --out")


@contextmanager
def _file_lock(folder: Folder) -> Iterator[None]:
    lock = FileLock(folder.path(LOCK))
    try:
        Path(folder.root).mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout as error:
        raise _busy(folder) from error
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """Object stores have no locks: the holder keeps changing a file, and a newcomer watches it."""
    owner = uuid.uuid4().hex.encode()
    released, lost = threading.Event(), threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()

    def holder() -> bytes:
        try:
            return folder.read_bytes(LOCK)
        except InputError:  # there is no such file
            return b""

    def beat() -> None:
        folder.write_bytes(LOCK, b"%s %d" % (owner, time.time_ns()))

    def keep_beating() -> None:
        while not lost.is_set() and not released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # the next beat makes up for a lost one
                if holder().startswith(owner):
                    beat()
                    continue
                lost.set()  # this process slept or was cut off for a whole lease, and another took over
                if is_main_thread and not released.is_set():
                    _thread.interrupt_main()

    def stop_if_lost(*_: object) -> None:
        if lost.is_set():
            raise KeyboardInterrupt

    try:
        seen, deadline = holder(), time.monotonic() + LEASE_SECONDS
        while seen and time.monotonic() < deadline:
            time.sleep(HEARTBEAT_SECONDS / 2)
            earlier, seen = seen, holder()
            if seen not in (earlier, b""):
                raise _busy(folder)
        beat()
        time.sleep(HEARTBEAT_SECONDS / 2)  # of two that start together, the later write wins
        if not holder().startswith(owner):
            raise _busy(folder)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error}") from error
    # A shell's background job ignores SIGINT, and with it `interrupt_main`.
    if is_deaf := is_main_thread and signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop_if_lost)
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield
    except KeyboardInterrupt:
        if not lost.is_set():
            raise
    finally:
        released.set()
        heart.join()
        if is_deaf:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        with suppress(OSError):
            if holder().startswith(owner):
                folder.delete(LOCK)
    if lost.is_set():
        raise RunError(f"another process took over {folder} while this one was stalled; this one has stopped")
