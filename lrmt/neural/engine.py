"""A model on this machine: its device, its precision, and how its searches share the cores."""

import ctypes
import logging
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

import ctranslate2
from tokenizers import Tokenizer

from lrmt.errors import InputError
from lrmt.neural.alphabet import spelt_in
from lrmt.neural.search import Model, Search, SearchProcess

log = logging.getLogger(__name__)

CUBLAS = "libcublas.so.12"
TINY_MODEL_BYTES = 20e6
"""A smaller model's operations are too short to share among threads."""
LARGE_MODEL_BYTES = 500e6
"""A smaller model gains little time from fewer bits, and its outputs change more."""
BEAMS_PER_REPLICA = 80
"""Each replica reads all the weights at every step, which fewer beams do not repay."""

_engines: "WeakValueDictionary[tuple[object, ...], Engine]" = WeakValueDictionary()


class Engine:
    def __init__(
        self, directory: Path, device: str, compute_type: str, threads: int, shortlist: frozenset[str]
    ) -> None:
        self.directory, self.device, self.compute_type = directory, device, compute_type
        self.shortlist, self._threads, self._model_bytes = shortlist, threads, _weights_bytes(directory)
        self._search: Search | SearchProcess | None = None
        self._loading = threading.Lock()
        if self._replicas(0) == self._replicas(sys.maxsize):
            self.search(0)

    def search(self, num_beams: int) -> Search | SearchProcess:
        """CTranslate2 fixes its threads on loading, so the first job's size decides them."""
        with self._loading, naming_faults(self.directory):
            if self._search is None:
                replicas = self._replicas(num_beams)
                model = Model(
                    *(str(self.directory), self.device, self.compute_type, list(self.shortlist)),
                    *(replicas, self._threads // replicas),
                )
                is_apart = self.device == "cpu" and self._model_bytes > LARGE_MODEL_BYTES
                self._search = SearchProcess(model) if is_apart else Search(model)
            return self._search

    def _replicas(self, num_beams: int) -> int:
        return count_replicas(self._threads, self._model_bytes, num_beams) if self.device == "cpu" else 1


def shared_engine(
    directory: Path, compute_type: str, alphabet: Sequence[str] | None, tokenizer: Tokenizer
) -> Engine:
    """Translators that differ only in how they decode share their weights."""
    device = "cuda" if ctranslate2.get_cuda_device_count() and _load_cublas() else "cpu"
    compute_type = choose_compute_type(compute_type, device, _weights_bytes(directory))
    # On a GPU in 16 bits, CTranslate2 pads the output layer and cannot switch between two lists.
    letters = tuple(alphabet) if alphabet and compute_type == "int8" else ()
    threads = num_threads()
    key = directory, device, compute_type, threads, letters
    if (engine := _engines.get(key)) is None:
        shortlist = spelt_in(letters, tokenizer.get_vocab()) if letters else frozenset[str]()
        engine = _engines[key] = Engine(directory, device, compute_type, threads, shortlist)
    return engine


def count_replicas(threads: int, model_bytes: int, num_beams: int) -> int:
    """Searches that run side by side on equal shares of the threads, and so never wait for each other."""
    if model_bytes < TINY_MODEL_BYTES:
        return threads
    most = 2 if model_bytes > LARGE_MODEL_BYTES else 8  # each holds a batch: for NLLB, over a gigabyte
    filled = range(1, min(num_beams // BEAMS_PER_REPLICA, most) + 1)
    return max((count for count in filled if threads % count == 0), default=1)


def num_threads() -> int:
    """Ray sets OMP_NUM_THREADS to a worker's share of the cores."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(asked), 1)
    from joblib import cpu_count  # knows a container's quota

    return cpu_count()


def choose_compute_type(asked: str, device: str, model_bytes: int) -> str:
    supported = ctranslate2.get_supported_compute_types(device)
    if asked == "auto":
        best = "float16" if device == "cuda" else "int8"
        return best if best in supported and model_bytes > LARGE_MODEL_BYTES else "float32"
    if asked not in supported:
        raise InputError(f"this machine's {device} cannot compute in {asked}; set compute_type to auto")
    return asked


def _weights_bytes(directory: Path) -> int:
    return (directory / "model.bin").stat().st_size


@contextmanager
def naming_faults(directory: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(f"cannot load the model in {directory}: {error}") from error


@cache
def _load_cublas() -> bool:
    """CTranslate2 opens it at the first sentence and looks in no wheel. Torch brings only CUDA 13's."""
    for library in (CUBLAS, *(f"{path}/nvidia/cublas/lib/{CUBLAS}" for path in sys.path if path)):
        with suppress(OSError):
            ctypes.CDLL(library)
            return True
    log.warning(f"Translating on the CPU, since the GPU needs {CUBLAS}: pip install 'lrmt[cuda]'")
    return False
