"""lrmt's neural translator beside transformers' `generate`, from text to text.

Without --run: NLLB-600M's shape with random weights, on FLORES devtest sentences, with a fixed output
length. The peer gets sentences sorted by length, SDPA attention, its key-value cache, bfloat16 where the
hardware has it, lrmt's settings of malloc, and the best of several batch sizes. On a CPU it is also timed
as lrmt runs: two calls at once, each on half of the threads.
lrmt is timed with its default shortlist of tokens and without it. Loading and a short warm-up are not timed.

With --run RUN: a trained run's own model and test set, with chrF++ under both. The peer then runs in
float32 with the same sentence splitting, cap on length and beam size.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from statistics import median
from typing import Any

import sacrebleu
import torch
from data import DATA
from nllb_shape import nllb_shape, shape_spec
from transformers import AutoTokenizer

from lrmt.allocator import ONE_LASTING_HEAP
from lrmt.corpus.sentences import split_sentences
from lrmt.engines.shared_prefix.kernels import has_fast_bfloat16
from lrmt.languages import Language, resolve_languages
from lrmt.neural.checkpoint import load_model
from lrmt.neural.engine import choose_compute_type, num_threads
from lrmt.runs.folder import Run
from lrmt.storage import Folder
from lrmt.translators.kinds.neural import NeuralSpec
from lrmt.translators.spec import parse_spec

Translate = Callable[[Sequence[str]], list[str]]


@dataclass(frozen=True)
class Job:
    folder: Folder
    spec: NeuralSpec
    source: Language
    target: Language
    texts: list[str]
    references: list[str] | None = None


class Peer:
    def __init__(self, job: Job) -> None:
        checkpoint = job.folder.path(job.spec.directory.partition("/ct2/")[0] + "/hf")
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        dtype = torch.bfloat16 if has_fast_bfloat16(device) and not job.references else torch.float32
        self.job, self.tokenizer = job, AutoTokenizer.from_pretrained(checkpoint)
        self.model = load_model(checkpoint, attn_implementation="sdpa").to(device, dtype).eval()

    def translate(self, texts: Sequence[str], batch_size: int) -> list[str]:
        spec, tokenizer = self.job.spec, self.tokenizer
        parts = [split_sentences(text) if spec.split_sentences else [text] for text in texts]
        sentences = list(dict.fromkeys(sentence for part in parts for sentence in part))
        ids = dict(zip(sentences, tokenizer(sentences, add_special_tokens=False).input_ids, strict=True))
        sentences.sort(key=lambda sentence: len(ids[sentence]))
        done = {}
        for cap, alike in groupby(sentences, lambda sentence: spec.cap(len(ids[sentence]))):
            while batch := list(islice(alike, batch_size)):
                done.update(zip(batch, self.generate([ids[one] for one in batch], cap), strict=True))
        return [" ".join(done[sentence] for sentence in part) for part in parts]

    def translate_in_halves(self, texts: Sequence[str], batch_size: int) -> list[str]:
        """Two callers share the threads, the texts and the batch."""

        def half(some: list[str]) -> dict[str, str]:
            torch.set_num_threads(num_threads() // 2)
            return dict(zip(some, self.translate(some, max(batch_size // 2, 1)), strict=True))

        ordered = sorted(texts, key=len)
        with ThreadPoolExecutor(2) as callers:
            first, second = callers.map(half, [ordered[0::2], ordered[1::2]])
        torch.set_num_threads(num_threads())
        return list(map((first | second).__getitem__, texts))

    @torch.inference_mode()
    def generate(self, sources: list[list[int]], cap: int) -> list[str]:
        job, spec, tokenizer = self.job, self.job.spec, self.tokenizer
        source_tag, target_tag = tokenizer.convert_tokens_to_ids(
            [spec.tags[job.source.code], spec.tags[job.target.code]]
        )
        framed = [[source_tag, *ids, tokenizer.eos_token_id] for ids in sources]
        beams = {"early_stopping": True, "length_penalty": spec.length_penalty} if spec.beam_size > 1 else {}
        generated = self.model.generate(
            **tokenizer.pad({"input_ids": framed}, return_tensors="pt").to(self.model.device),
            forced_bos_token_id=target_tag,
            num_beams=spec.beam_size,
            min_length=min(spec.min_output_tokens, cap) + 2,
            max_length=cap + 2,
            no_repeat_ngram_size=spec.no_repeat_ngram_size,
            suppress_tokens=[tokenizer.unk_token_id] if job.references else None,
            **beams,
        )
        return [text.strip() for text in tokenizer.batch_decode(generated[:, 2:], skip_special_tokens=True)]


def measure(job: Job, systems: dict[str, Translate], rounds: int) -> dict[str, dict[str, Any]]:
    """They take turns, since the machine's speed drifts, and each is given its median."""
    results: dict[str, dict[str, Any]] = {name: {"rounds": []} for name in systems}
    for _ in range(rounds):
        for name, translate in systems.items():
            start, result = time.perf_counter(), results[name]
            result["outputs"] = translate(job.texts)
            result["rounds"].append(round(time.perf_counter() - start, 3))
            print(f"{name}: {result['rounds'][-1]} s", file=sys.stderr)
    for result in results.values():
        result["seconds"] = median(result["rounds"])
        if job.references:
            score = sacrebleu.corpus_chrf(result["outputs"], [job.references], word_order=2).score
            result["chrf++"] = round(score, 2)
    return results


def warm_peers(job: Job, batch_sizes: Sequence[int]) -> dict[str, Translate]:
    peer = Peer(job)
    peer.generate([[10, 11]] * max(batch_sizes), 2)
    ways = {"transformers": peer.translate}
    if peer.model.device.type == "cpu" and num_threads() > 1:
        ways["transformers, two at once"] = peer.translate_in_halves
    return {
        f"{name}, batch {size}": partial(way, batch_size=size)
        for name, way in ways.items()
        for size in batch_sizes
    }


def warm_lrmt(job: Job, **settings: Any) -> Translate:
    spec = job.spec.model_copy(update=settings)
    translator = spec.load(job.folder)
    brief = spec.model_copy(update={"min_output_tokens": 1, "max_output_tokens": 2})
    # The two share their engine, which fits its threads to the size of its first job.
    brief.load(job.folder).translate(job.texts, job.source, job.target)
    return lambda texts: [one.hypothesis for one in translator.translate(texts, job.source, job.target)]


def shape_job(options: argparse.Namespace) -> Job:
    folder = nllb_shape(options.toy)
    lines = (DATA / "flores200" / "devtest" / "ind_Latn.devtest").read_text(encoding="utf-8").splitlines()
    sentences = [line for line in lines if len(split_sentences(line)) == 1]
    count = options.sentences or 48
    texts = sentences[:: max(len(sentences) // count, 1)][:count]
    spec = shape_spec(folder, options.output_tokens, beam_size=options.beam_size)
    return Job(folder, spec, *resolve_languages(["ind", "eng"]), texts)


def run_job(options: argparse.Namespace) -> Job:
    run = Run.open(options.run)
    specs = {key: parse_spec(stored) for key, stored in run.translators().items()}
    for cell in run.cells():
        spec = specs[cell.translator]
        is_wanted = cell.split == "test" and options.direction in (None, cell.direction)
        if is_wanted and isinstance(spec, NeuralSpec) and spec.directory.startswith(f"{options.model}/ct2/"):
            rows = run.rows(run.parts()[cell.id]).sort_by("index")[: options.sentences]
            languages = resolve_languages([cell.source_language, cell.target_language])
            return Job(
                run.folder, spec, *languages, rows["source"].to_pylist(), rows["reference"].to_pylist()
            )
    raise SystemExit(f"{options.run} has no test cell of a neural model in {options.model}/")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--toy", action="store_true", help="a tiny shape, to try the script")
    parser.add_argument("--sentences", type=int, help="default: 48, or a run's whole test set")
    parser.add_argument("--output-tokens", type=int, default=32)
    parser.add_argument("--beam-size", type=int, default=4)
    parser.add_argument("--peer-batch", type=int, nargs="+", help="default: 24 and 48; with --run, 32 to 128")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--run", help="a run folder of lrmt train")
    parser.add_argument("--model", default="model", help="the model's folder in the run, such as model/6k")
    parser.add_argument("--direction", help="such as eng-ban; default: the run's first")
    options = parser.parse_args()
    if not os.environ.keys() >= ONE_LASTING_HEAP.keys():  # so that the peer has them too
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ONE_LASTING_HEAP)
    torch.set_num_threads(num_threads())
    job = run_job(options) if options.run else shape_job(options)

    size = Path(job.folder.path(f"{job.spec.directory}/model.bin")).stat().st_size
    default = choose_compute_type("auto", "cuda" if torch.cuda.is_available() else "cpu", size)
    kinds = dict.fromkeys([*(["int8", "float32"] if options.run else []), default])
    ours = {f"lrmt, {kind}": warm_lrmt(job, compute_type=kind) for kind in kinds}
    if job.spec.alphabet and "int8" in kinds:
        ours["lrmt, int8, whole vocabulary"] = warm_lrmt(job, compute_type="int8", shortlist=False)
    peers = warm_peers(job, options.peer_batch or ([32, 64, 128] if options.run else [24, 48]))
    results = measure(job, ours | peers, options.rounds)
    best = min(map(results.__getitem__, peers), key=lambda one: one["seconds"])
    expected = best["outputs"]
    for one in results.values():
        one["speed_up"] = round(best["seconds"] / one["seconds"], 2)
        one["same_outputs"] = sum(a == b for a, b in zip(one.pop("outputs"), expected, strict=True))
    result = {
        "ratio": results[f"lrmt, {default}"]["speed_up"],
        "default": default,
        "direction": f"{job.source}-{job.target}",
        "texts": len(job.texts),
        "beam_size": job.spec.beam_size,
        "threads": num_threads(),
        **results,
    }
    if job.references:
        result["chrf++_change"] = round(results[f"lrmt, {default}"]["chrf++"] - best["chrf++"], 2)
    print(json.dumps(result, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
