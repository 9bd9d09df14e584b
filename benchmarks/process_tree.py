"""The peak memory of processes and all their descendants, on Linux."""

import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

PAUSE_SHARE = 20  # of a sample's own CPU time, so that in a long case sampling takes 5% of one core


def family_bytes(pids: Iterable[int]) -> int:
    """The sum of proportional set sizes, in which a shared page counts once; or one member's own peak."""
    family, total, largest = [], 0, 0
    for pid in pids:
        with suppress(psutil.Error):
            family += [parent := psutil.Process(pid), *parent.children(recursive=True)]
    for process in family:
        with suppress(psutil.Error, OSError):
            total += process.memory_full_info().pss
            if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                largest = max(largest, 1024 * int(peak[1]))
    return max(total, largest)


class PeakMemory(threading.Thread):
    """Samples while it is entered, so it can miss a brief peak of several processes together."""

    def __init__(self, *pids: int) -> None:
        super().__init__(daemon=True)
        self.pids, self.bytes, self._is_over = pids, 0, threading.Event()

    def __enter__(self) -> "PeakMemory":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self.join()

    def run(self) -> None:
        pause, began = 0.01, time.monotonic()
        while not self._is_over.wait(pause):
            before = time.thread_time()
            self.bytes = max(self.bytes, family_bytes(self.pids))
            pause = min(PAUSE_SHARE * (time.thread_time() - before), (time.monotonic() - began) / 4)
