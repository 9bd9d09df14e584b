"""`lrmt serve` beside a plain FastAPI handler around `transformers.generate`, over HTTP.

Parts, which --parts can run apart:
  peer, unbatched, batched   32 clients send FLORES sentences to NLLB-600M's shape, which writes a fixed
                             number of tokens. `unbatched` is lrmt with batch_size=1, so its gain over
                             the peer is the engine's, and the rest is batching's.
  latency                    one client sends NusaTranslation's Batak test set to a phrase-based run.
  memory                     the memory of all the server's processes over 10,000 such requests.

The peer needs only lrmt's own transformers and FastAPI, so it has no environment of its own.
"""

import argparse
import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from data import DATA
from nllb_shape import nllb_shape, shape_spec

import lrmt
from lrmt.runs.folder import BEST, Run
from lrmt.storage import cache_dir

PARTS = ("peer", "unbatched", "batched", "latency", "memory")
CLIENTS = 32


@contextmanager
def started(*command: object) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (found := re.match(r"Serving at http://(.+):(\d+)", server.stdout.readline())):
                raise SystemExit("a server did not start")
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex((found[1], int(found[2]))):
                        break
                time.sleep(0.1)
            yield f"http://{found[1]}:{found[2]}/translate", psutil.Process(server.pid)
        finally:
            # The peer would first answer all the clients that have left.
            server.terminate() if "lrmt" in command else server.kill()


def lrmt_server(run: Path, *settings: str):
    return started("-m", "lrmt", "serve", run, "--port=0", *(f"--set={setting}" for setting in settings))


async def ask(url: str, bodies: Sequence[dict], clients: int, seconds: float | None = None) -> np.ndarray:
    """When each request was sent and answered. With `seconds`, the bodies repeat until the time is up."""
    numbers, times = count() if seconds else iter(range(len(bodies))), []

    async def client(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            sent = time.perf_counter()
            async with session.post(url, json=bodies[number % len(bodies)], raise_for_status=True) as reply:
                assert "translatedText" in await reply.json()
            times.append((sent - start, time.perf_counter() - start))

    async with aiohttp.ClientSession() as session:
        start = time.perf_counter()
        tasks = [asyncio.create_task(client(session)) for _ in range(clients)]
        done, pending = await asyncio.wait(tasks, timeout=seconds)
        for task in pending:
            task.cancel()
        await asyncio.gather(*done)
    return np.array(times)


def throughput(server, bodies: Sequence[dict], seconds: float) -> dict:
    with server as (url, _):
        asyncio.run(ask(url, bodies[-1:], 1))
        times = asyncio.run(ask(url, bodies, CLIENTS, seconds))
    return {"requests": len(times), "requests_per_second": round(len(times) / times[:, 1].max(), 3)}


def neural_run(folder: Path, arguments: argparse.Namespace) -> Path:
    """A run folder with the shape's files, as links, and no scores."""
    shape = nllb_shape(arguments.toy)
    spec = shape_spec(shape, arguments.output_tokens, beam_size=arguments.beam, split_sentences=False)
    with Run.write(folder / "neural", "train") as run:
        run.start("train", {}, {})
        (directory := Path(run.folder.path(spec.directory))).mkdir(parents=True)
        for file in Path(shape.path(spec.directory)).iterdir():
            os.link(file, directory / file.name)
        winner = {"source": "eng", "target": "ind", "spec": spec.model_dump(), "description": "NLLB's shape"}
        run.folder.write_json(BEST, {"directions": {"eng-ind": winner}})
    return folder / "neural"


def neural_parts(folder: Path, arguments: argparse.Namespace) -> dict:
    texts = lrmt.read_texts(next((DATA / "flores200" / "devtest").glob("eng*")), "eng")
    bodies = [{"q": text, "source": "en", "target": "id"} for text in texts.texts]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    peer = Path(__file__).with_name("serving_peer.py"), nllb_shape(arguments.toy).path("model/hf"), port
    run = neural_run(folder, arguments)
    servers = {
        "peer": started(*peer, arguments.output_tokens, arguments.beam),
        "unbatched": lrmt_server(run, "batch_size=1", "max_replicas=1"),
        "batched": lrmt_server(run, "max_replicas=1"),
    }
    results = {
        name: throughput(server, bodies, arguments.seconds * (1.5 if name == "batched" else 1))
        for name, server in servers.items()
        if name in arguments.parts
    }
    gains = {
        "ratio": ("batched", "peer"),
        "engine_gain": ("unbatched", "peer"),
        "batching_gain": ("batched", "unbatched"),
    }
    for name, pair in gains.items():
        if results.keys() >= set(pair):
            faster, slower = (results[part]["requests_per_second"] for part in pair)
            results[name] = round(faster / slower, 2)
    return results


def phrase_parts(folder: Path, arguments: argparse.Namespace) -> dict:
    files = {
        split: DATA / "nusatranslation" / f"nusa_kalimat-mt-btk-{name}.csv"
        for split, name in (("train", "train"), ("dev", "valid"), ("test", "test"))
    }
    sides = {"source": "ind", "target": "btk", "columns": "ind_text,tgt_text"}
    if not (run := arguments.phrase_run):
        lrmt.train("phrase", **files, **sides, out=(run := folder / "phrase"))
    texts = lrmt.read_pairs(files["test"], **sides).sources
    results = {}

    def bodies(number: int) -> list[dict]:
        """Past the test set, a new word in each, so that any cache of words would grow."""
        rounds = ((texts[n % len(texts)], n if n >= len(texts) else None) for n in range(number))
        made_up = str.maketrans("0123456789", "aeiounkmrs")
        asked = (text if n is None else f"{text} {str(n).translate(made_up)}" for text, n in rounds)
        return [{"q": text, "source": "id", "target": "btk"} for text in asked]

    with lrmt_server(run) as (url, server):
        if "latency" in arguments.parts:
            asked = bodies(min(arguments.requests, 1000))
            milliseconds = 1000 * np.diff(asyncio.run(ask(url, asked, 1))).ravel()
            results["phrase_latency"] = {
                "requests": len(asked),
                "mean_words": round(np.mean([len(body["q"].split()) for body in asked]), 1),
                **{f"p{share}_ms": round(np.percentile(milliseconds, share), 1) for share in (50, 95, 99)},
            }
        if "memory" in arguments.parts:
            sizes, started_at = [], time.perf_counter()
            for tenth in np.array_split(bodies(arguments.requests), 10):
                asyncio.run(ask(url, tenth, CLIENTS))
                family = (server, *server.children(recursive=True))
                sizes.append(sum(one.memory_info().rss for one in family) >> 20)
            results["memory"] = {
                "requests": arguments.requests,
                "requests_per_second": round(arguments.requests / (time.perf_counter() - started_at), 1),
                "resident_mib_after_each_tenth": sizes,
                "growth_percent": round(100 * (sizes[-1] / sizes[0] - 1), 2),
            }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--seconds", type=float, default=30, help="of load on each neural server; batched gets half more"
    )
    parser.add_argument("--output-tokens", type=int, default=32)
    parser.add_argument("--beam", type=int, default=1, help="of both sides; 1 is the default of `generate`")
    parser.add_argument("--requests", type=int, default=10_000, help="of the memory part")
    parser.add_argument("--phrase-run", type=Path, help="an ind-btk run, instead of training one")
    parser.add_argument("--toy", action="store_true", help="a tiny network, to try the script")
    arguments, results = parser.parse_args(), {}
    (home := cache_dir() / "benchmarks").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as folder:  # beside the shape, for the links
        for measure, parts in ((neural_parts, PARTS[:3]), (phrase_parts, PARTS[3:])):
            if set(parts) & set(arguments.parts):
                results |= measure(Path(folder), arguments)
                print(results, file=sys.stderr)  # so that a later part's failure does not lose these
    print(json.dumps(results, indent=None if arguments.json else 2))


if __name__ == "__main__":
    main()
