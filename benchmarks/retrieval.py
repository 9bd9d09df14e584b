"""Retrieval for 1,000 sentences from 100,000 examples: BM25 beside bm25s, and embeddings beside FAISS.

Each side starts from its files and ends with the 20 best pairs of each sentence, so building the index
counts; imports do not. Each time is the best of three. The examples are distinct lines of real text. The
embeddings are random unit vectors, computed beforehand: an exact search takes as long whatever their values.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import lrmt.retrieval.bm25  # noqa: F401
from benchmarks.filtering import recombine
from lrmt.corpus.pairs import Pairs
from lrmt.environments import ensure_environment
from lrmt.retrieval.dense import Embeddings
from lrmt.storage import Folder
from lrmt.sweep.config import load_config
from lrmt.sweep.evaluation_sets import read_evaluation_sets
from lrmt.sweep.retrieval import Retrievals
from lrmt.translators.retrieval import Embedder, Retriever, store_pool

K = 20
PEERS = """
import json, os, timeit
import bm25s, faiss, numpy as np

def bm25(backend, texts, queries):
    index = bm25s.BM25(backend=backend)
    index.index(bm25s.tokenize(texts, stopwords=None, show_progress=False), show_progress=False)
    asked = bm25s.tokenize(queries, stopwords=None, show_progress=False)
    return index.retrieve(asked, k=20, n_threads=os.cpu_count(), show_progress=False)[0]

def dense():
    vectors = np.load("pool.npy")
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return index.search(np.load("queries.npy"), 20)[1]

def pairs(search):
    sources, targets = read("pool.jav"), read("pool.sun")
    return [[(sources[row], targets[row]) for row in rows] for rows in search(sources).tolist()]

def timed(search):
    return min(timeit.repeat(lambda: pairs(search), number=1, repeat=3))

read = lambda name: open(name, encoding="utf-8").read().split("\\n")
bm25("numba", read("queries.txt") * 20, read("queries.txt")[:2])  # compiles
whole = lambda backend: timed(lambda sources: bm25(backend, sources, read("queries.txt")))
seconds = {"bm25s_numpy": whole("numpy"), "bm25s_numba": whole("numba")}
print(json.dumps(seconds | {"faiss": timed(lambda _: dense())}))
"""


def timed(work, repeat: int = 3) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeat))


def sweep_step(scratch: Path) -> None:
    """All that a sweep does for the axis: read the corpus, remove test sentences, store and search."""
    asked = f"{scratch}/queries.txt,{scratch}/answers.txt"
    data = {"train": f"{scratch}/pool.jav,{scratch}/pool.sun", "dev": asked, "test": asked}
    config = load_config(
        "quickstart", ["retrieval.k=5,10,15,20", "dev_sentences=1"], source="jav", target="sun", **data
    )
    Retrievals(config, read_evaluation_sets(config), {}, Folder.at(scratch / "sweep"), [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--dimensions", type=int, default=384)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    python = ensure_environment("retrieval", ["install", "bm25s==0.3.18", "numba", "scipy", "faiss-cpu"])
    lines = recombine(options.examples + options.queries)
    texts, queries = lines[: options.examples], lines[options.examples :]
    targets, answers = ([line[::-1] for line in side] for side in (texts, queries))  # never searched
    random, embedded = np.random.default_rng(0), []

    def encode(batch):
        embedded.extend(batch)
        return random.standard_normal((len(batch), options.dimensions), np.float32)

    with tempfile.TemporaryDirectory() as directory:
        scratch, folder = Path(directory), Folder.at(directory)
        for name, side in (
            ("pool.jav", texts),
            ("pool.sun", targets),
            ("queries.txt", queries),
            ("answers.txt", answers),
        ):
            (scratch / name).write_text("\n".join(side), encoding="utf-8")
        embeddings = Embeddings(encode, folder.subfolder("vectors"))
        np.save(scratch / "pool.npy", embeddings.of(texts))
        np.save(scratch / "queries.npy", embeddings.of(queries))
        embedded.clear()
        sparse = store_pool(folder, Pairs(texts, targets), K)
        dense = sparse.model_copy(update={"embedder": Embedder(name="random")})
        stored = partial(Embeddings, encode, folder.subfolder("vectors"))
        seconds = {
            "bm25": timed(lambda: Retriever(sparse, folder).examples(queries)),
            "dense": timed(lambda: Retriever(dense, folder, stored()).examples(queries)),
            "sweep_step": timed(lambda: sweep_step(scratch), repeat=1),
        }
        peers = subprocess.run([python, "-c", PEERS], cwd=scratch, check=True, stdout=subprocess.PIPE)
    seconds |= json.loads(peers.stdout.splitlines()[-1])
    result = {f"{name}_seconds": round(value, 3) for name, value in seconds.items()} | {
        "embedded_again": len(embedded),
        "dense_ratio": round(seconds["faiss"] / seconds["dense"], 2),
        "ratio": round(min(seconds["bm25s_numpy"], seconds["bm25s_numba"]) / seconds["bm25"], 2),
    }
    print(
        json.dumps(result) if options.json else "\n".join(f"{key}: {value}" for key, value in result.items())
    )


if __name__ == "__main__":
    main()
