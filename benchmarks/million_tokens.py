"""A full ladder, 0 to 2^20 tokens of real pairs, through the whole sweep.

`memory` runs a tiny two-layer model and shows the replica's memory at each rung.
`overhead` swaps in an engine that answers at once, and counts the CPU time of every process, Ray's too.
"""

import argparse
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import pyarrow as pa
from data import DATA

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import lrmt
from lrmt.corpus.read import read_pairs
from lrmt.corpus.write import write_corpus
from lrmt.engines.base import Completion, Engine, Request
from lrmt.runs.folder import Run
from lrmt.sweep.replica import EngineReplica
from tests.tiny_models import save_tiny_model

MIB = 1 << 20


class Echo(Engine):
    """Answers with the end of the prompt, which is a sentence's worth of real tokens."""

    def __init__(self) -> None:
        self.waiting: list[Request] = []

    def submit(self, requests: Sequence[Request]) -> None:
        self.waiting += requests

    def step(self) -> list[tuple[Request, Completion]]:
        requests, self.waiting = self.waiting, []
        return [(r, Completion("stop", r.tail[22:-5], output_tokens=len(r.tail[22:-5]))) for r in requests]


class EchoReplica(EngineReplica):
    def load(self, context: Any, *_: Any) -> dict[str, object]:
        self.context, self.is_remote, self.engine = context, False, Echo()
        return {}


class Watcher(threading.Thread):
    """Samples this process and all that it started."""

    def __init__(self, translations: Path) -> None:
        super().__init__(daemon=True)
        self.translations, self.stopped = translations, threading.Event()
        self.cpu_seconds: dict[int, float] = {}
        self.peaks: dict[int, tuple[float, float]] = {}
        """The replica's and the driver's MiB, by the number of cells committed."""

    def sample(self) -> None:
        driver, replica = psutil.Process(), 0.0
        for process in [driver, *driver.children(recursive=True)]:
            try:
                self.cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
                if "Replica" in " ".join(process.cmdline()):
                    replica = process.memory_info().rss / MIB
            except psutil.Error:
                continue
        done = len(list(self.translations.glob("*.parquet")))
        earlier = self.peaks.get(done, (0.0, 0.0))
        self.peaks[done] = max(earlier[0], replica), max(earlier[1], driver.memory_info().rss / MIB)

    def run(self) -> None:
        while not self.stopped.wait(0.5):
            self.sample()


def recipe(folder: Path) -> dict[str, Any]:
    files = sorted((DATA / "nusatranslation").glob("*-jav-*.csv"))
    parts = [read_pairs(file, "ind", "jav") for file in files]
    pairs = {"source": [t for p in parts for t in p.sources], "target": [t for p in parts for t in p.targets]}
    write_corpus(folder / "pairs.parquet", pa.table(pairs))
    shape = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "head_dim": 8,
    }
    flores = {
        split: ",".join(f"{DATA}/flores200/{split}/{code}_Latn.{split}" for code in ("ind", "jav"))
        for split in ("dev", "devtest")
    }
    return {
        "models": [save_tiny_model(folder / "model", max_position_embeddings=MIB + 2048, **shape)],
        "languages": ["jav"],
        "partners": ["ind"],
        "corpora": [{"label": "NusaTranslation", "path": str(folder / "pairs.parquet")}],
        "dev": flores["dev"],
        "test": flores["devtest"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "overhead"])
    is_memory = parser.parse_args().what == "memory"
    with tempfile.TemporaryDirectory() as name:
        out, settings = Path(name) / "run", recipe(Path(name))
        watcher, before = Watcher(out / "translations"), sum(psutil.Process().cpu_times()[:2])
        watcher.start()
        if is_memory:
            small = ["directions=into", "test_sentences=64", "dev_sentences=4", "decoding.max_tokens=4"]
            result = lrmt.run_sweep(settings, small, out)
        else:
            with patch("lrmt.sweep.pool.EngineReplica", EchoReplica):
                result = lrmt.run_sweep(
                    settings, ["orders=first,random", "repeats=5", "decoding.temperature=0.7"], out
                )
        watcher.stopped.set()
        watcher.sample()
        cells = {cell.id: cell for cell in Run.open(out).cells() if cell.method == "many-shot"}
    assert not result.incomplete and max(cell.budget or 0 for cell in cells.values()) == MIB
    if not is_memory:
        total = sum(watcher.cpu_seconds.values()) - before
        print(f"{len(cells)} cells, {total:.0f} CPU-seconds in all: {total / len(cells):.3f} a cell")
        return
    print(f"{'tokens':>9} {'replica MiB':>12} {'driver MiB':>11}")
    for rung, cell in enumerate(cell for cell in cells.values() if cell.split == "test"):
        # The baseline commits two cells first, and each rung two more.
        samples = [watcher.peaks[done] for done in (2 * rung + 2, 2 * rung + 3) if done in watcher.peaks]
        if samples:
            replica, driver = map(max, zip(*samples, strict=True))
            print(f"{cell.demonstration_tokens:9} {replica:12.0f} {driver:11.0f}")


if __name__ == "__main__":
    main()
