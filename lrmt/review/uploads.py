"""Reads an uploaded file in a process of its own: a small workbook can unpack to more than all memory."""

import io
import json
import subprocess
import sys
import threading
from dataclasses import asdict
from typing import Any

from lrmt.errors import InputError

MAX_SECONDS = 60
MAX_MEMORY_BYTES = 1 << 30
MAX_RESULT_BYTES = 128 << 20

_readers = threading.Semaphore(2)


def read_upload(name: str, content: bytes, options: dict[str, str], *languages: str) -> Any:
    """The fields of a corpus's `Sheet` if its languages are given, and else of a `Returned` workbook."""
    job = json.dumps([name, options, languages]).encode()
    command = [sys.executable, "-P", "-m", __name__]
    try:
        with _readers:
            done = subprocess.run(
                command, input=job + b"\n" + content, capture_output=True, timeout=MAX_SECONDS, check=True
            )
    except subprocess.SubprocessError as error:
        raise InputError(
            f"{name} is damaged, or too large to read in {MAX_MEMORY_BYTES >> 30} GiB and {MAX_SECONDS} "
            "seconds. Copy its rows into a new file and send that."
        ) from error
    result = json.loads(done.stdout)
    if isinstance(result, str):
        raise InputError(result)
    return result


def _read_standard_input() -> None:
    from lrmt.corpus.files import File
    from lrmt.review.returned import read_returned
    from lrmt.review.sheets import sheet_of

    name, options, languages = json.loads(sys.stdin.buffer.readline())
    content = sys.stdin.buffer.read()
    if sys.platform == "linux":
        import resource

        import psutil

        limit = psutil.Process().memory_info().data + MAX_MEMORY_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    file = File(name, options, lambda: io.BytesIO(content))
    try:
        result = json.dumps(asdict(sheet_of(file, *languages) if languages else read_returned(file)))
    except InputError as error:
        result = json.dumps(str(error))
    if len(result) > MAX_RESULT_BYTES:
        sys.exit(1)
    sys.stdout.write(result)


if __name__ == "__main__":
    _read_standard_input()
