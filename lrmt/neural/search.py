"""CTranslate2's beam search over tokens, in this process or in one of its own."""

import json
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import ctranslate2
import numpy as np

from lrmt.allocator import ONE_LASTING_HEAP, return_freed_memory
from lrmt.errors import RunError

Tokens = list[str]
Batch = tuple[list[Tokens], dict[str, Any]]
"""Sources, and the options of CTranslate2's `translate_batch`."""
Found = tuple[Tokens, int]
"""The best hypothesis, and the step at which its search ended."""

if {"AVX512_SKX", "X86_V4"} & set(np.show_config("dicts")["SIMD Extensions"].get("found", ())):
    os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")  # which it never picks by itself


class Model(NamedTuple):
    directory: str
    device: str
    compute_type: str
    shortlist: Tokens
    """With the option `use_vmap`, a search writes only these."""
    replicas: int
    """They share the weights, and each takes one batch at a time."""
    threads_each: int


class Search:
    def __init__(self, model: Model) -> None:
        self.model = model
        load = partial(
            ctranslate2.Translator,
            device=model.device,
            compute_type=model.compute_type,
            inter_threads=model.replicas,
            intra_threads=model.threads_each,
        )
        # OpenMP keeps the loading thread's team while that lives, and with more threads than cores
        # it sleeps between operations instead of spinning.
        with ThreadPoolExecutor(1) as loader, _with_shortlist(model.directory, model.shortlist) as directory:
            self._translator = loader.submit(load, directory).result()

    def __call__(self, batches: list[Batch], tag: str) -> list[Found]:
        def search(batch: Batch) -> list[Found]:
            sources, options = batch
            results = self._translator.translate_batch(
                sources, [[tag]] * len(sources), num_hypotheses=options["beam_size"], **options
            )
            return [(found[0], max(map(len, found))) for found in (one.hypotheses for one in results)]

        jobs: list[Future[list[Found]]] = []
        ahead = 2 * self.model.replicas  # and no more, since Ctrl-C and Python's exit wait for them
        with ThreadPoolExecutor(self.model.replicas) as callers:
            for batch in batches:
                if len(jobs) >= ahead:
                    jobs[-ahead].result()
                jobs.append(callers.submit(search, batch))
        return [one for job in jobs for one in job.result()]


class SearchProcess:
    """For a large model on a CPU, whose every step would fault in a hundred megabytes of logits.

    Avoiding that takes settings of malloc that hold from a process's start and suit little else.
    """

    def __init__(self, model: Model) -> None:
        self.model, self._lock = model, threading.Lock()
        self._start()

    def __call__(self, batches: list[Batch], tag: str) -> list[Found]:
        with self._lock:
            if self.process.poll() is not None:
                self._start()
            return self._ask([batches, tag])

    def _start(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=ONE_LASTING_HEAP | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._end = weakref.finalize(self, _end, self.process)
        self._ask(self.model)

    def _ask(self, question: Sequence[Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(json.dumps(question).encode() + b"\n")
            self.process.stdin.flush()
            answer, problem = json.loads(self.process.stdout.readline())
        except BaseException as error:  # also Ctrl-C, or the next caller would get this answer
            self._end()
            if isinstance(error, OSError | json.JSONDecodeError):
                raise RunError(
                    "the process that ran the model has died, perhaps for lack of memory"
                ) from None
            raise
        if problem is not None:
            raise RunError(problem)
        return answer


@contextmanager
def _with_shortlist(directory: str, shortlist: Collection[str]) -> Iterator[str]:
    """CTranslate2 reads it from the model's folder, which must not change; so this is one of links."""
    if not shortlist:
        yield directory
        return
    with TemporaryDirectory(prefix="lrmt-") as links:
        # One rule, with the empty key that every source has.
        Path(links, "vmap.txt").write_text("\t" + " ".join(shortlist), encoding="utf-8")
        for file in Path(directory).absolute().iterdir():
            if not (link := Path(links, file.name)).exists():
                link.symlink_to(file)
        yield links


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()


def _serve() -> None:
    """The first line names the model, and each later one is a job. It ends when its input does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    search = None

    def reply(line: bytes) -> None:
        nonlocal search
        answer = problem = None
        try:
            if search:
                answer = search(*json.loads(line))
            else:
                search = Search(Model(*json.loads(line)))
                return_freed_memory()
        except Exception as error:
            problem = str(error)
        print(json.dumps([answer, problem]), flush=True)

    worker = ThreadPoolExecutor(1)
    for line in sys.stdin.buffer:
        worker.submit(reply, line)
    os._exit(0)  # in the middle of a job, if the parent was killed


if __name__ == "__main__":
    _serve()
