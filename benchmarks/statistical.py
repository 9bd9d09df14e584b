"""`lrmt train phrase` beside Thot, and IBM Model 1 beside NLTK's, on NusaTranslation's Batak pairs.

Both systems train both directions on the same pairs and may use every core: Thot in two processes, which
share the cores' OpenMP threads. lrmt is timed as a command with an empty Numba cache, so its time includes
compiling, tuning, translating dev and test, and the report. Thot's includes none of these. Decoding is timed
without loading the models.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sacrebleu
from data import DATA
from joblib import cpu_count
from nltk.translate import AlignedSent, IBMModel1

import lrmt
from lrmt.corpus.pairs import Pairs
from lrmt.corpus.read import read_pairs
from lrmt.corpus.splits import remove_overlap
from lrmt.corpus.words import words
from lrmt.environments import ensure_environment
from lrmt.statistical.bitext import Bitext
from lrmt.statistical.ibm1 import Ibm1Settings, TranslationTable

DIRECTIONS = (("btk", "ind"), ("ind", "btk"))
COLUMNS = "tgt_text,ind_text"


def corpus(split: str) -> Path:
    return DATA / "nusatranslation" / f"nusa_kalimat-mt-btk-{split}.csv"


def scores(hypotheses: list[str], references: list[str]) -> dict[str, float]:
    return {
        "bleu": round(sacrebleu.corpus_bleu(hypotheses, [references]).score, 2),
        "bleu_lower": round(sacrebleu.corpus_bleu(hypotheses, [references], lowercase=True).score, 2),
        "chrf++": round(sacrebleu.corpus_chrf(hypotheses, [references], word_order=2).score, 2),
    }


def summary(train_seconds: float, decode_seconds: float, found: list[list[str]], test: Pairs) -> dict:
    return {
        "train_seconds": round(train_seconds, 1),
        "sentences_per_second": round(2 * len(test) / decode_seconds, 1),
        "btk-ind": scores(found[0], test.targets),
        "ind-btk": scores(found[1], test.sources),
    }


def run_lrmt(test: Pairs, folder: Path) -> dict:
    command = [sys.executable, "-m", "lrmt", "train", "phrase", "--source", "btk", "--target", "ind"]
    command += ["--train", corpus("train"), "--dev", corpus("valid"), "--test", corpus("test")]
    command += ["--columns", COLUMNS, "--out", folder / "run"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=sys.stderr, env=os.environ | {"NUMBA_CACHE_DIR": str(folder)})
    _, status, usage = os.wait4(process.pid, 0)
    train_seconds, decode_seconds, found = time.perf_counter() - start, 0.0, []
    if status:
        sys.exit("lrmt train failed")
    translator = lrmt.load_translator(folder / "run")
    for direction, texts in zip(DIRECTIONS, (test.sources, test.targets), strict=True):
        translator.translate(["Horas, selamat pagi."], *direction)
        start = time.perf_counter()
        found.append([one.hypothesis for one in translator.translate(texts, *direction)])
        decode_seconds += time.perf_counter() - start
    return summary(train_seconds, decode_seconds, found, test) | {"peak_mib": usage.ru_maxrss >> 10}


def run_thot(train: Pairs, test: Pairs, folder: Path) -> dict:
    python = ensure_environment("thot", ["install", "sil-machine[thot]==1.9.3"])
    jobs = [folder / "forward", folder / "backward"]
    for job, pairs, texts in zip(jobs, (train, train.reversed()), (test.sources, test.targets), strict=True):
        job.mkdir()
        data = {"sources": pairs.sources, "targets": pairs.targets, "test": texts}
        (job / "job.json").write_text(json.dumps(data), encoding="utf-8")
    script = Path(__file__).with_name("statistical_thot.py")
    environment = os.environ | {"OMP_NUM_THREADS": str(max(1, cpu_count() // 2))}

    def both(step: str) -> float:
        start = time.perf_counter()
        running = [
            subprocess.Popen([python, script, step, job], stdout=sys.stderr, env=environment) for job in jobs
        ]
        if any([process.wait() for process in running]):  # noqa: C419
            sys.exit(f"Thot failed to {step}")
        return time.perf_counter() - start

    train_seconds = both("train")
    both("translate")
    results = [json.loads((job / "result.json").read_text(encoding="utf-8")) for job in jobs]
    decode_seconds = sum(result["seconds"] for result in results) / 2  # they ran side by side
    return summary(train_seconds, decode_seconds, [result["hypotheses"] for result in results], test)


def run_ibm1(train: Pairs, iterations: int) -> dict:
    sources, targets = ([words(text.lower()) for text in side] for side in (train.sources, train.targets))
    settings = Ibm1Settings(iterations=iterations, start="uniform")
    TranslationTable.train(Bitext.of(sources[:10], targets[:10]), settings)  # loads the kernels
    start = time.perf_counter()
    TranslationTable.train(Bitext.of(sources, targets), settings)
    middle = time.perf_counter()
    IBMModel1([AlignedSent(*pair) for pair in zip(targets, sources, strict=True)], iterations)
    ours, theirs = middle - start, time.perf_counter() - middle
    return {
        "lrmt_seconds": round(ours, 2),
        "nltk_seconds": round(theirs, 1),
        "ratio": round(theirs / ours, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--sentences", type=int, default=500, help="test pairs to translate, evenly spread")
    parser.add_argument("--ibm1-iterations", type=int, default=5)
    arguments = parser.parse_args()
    train, dev, test = (
        read_pairs(corpus(split), "btk", "ind", COLUMNS) for split in ("train", "valid", "test")
    )
    train, _ = remove_overlap(train, dev, test)  # as lrmt does for itself
    test = test.take(range(len(test))[:: max(1, len(test) // arguments.sentences)])
    with tempfile.TemporaryDirectory() as folder:
        ours = run_lrmt(test, Path(folder))
        theirs = run_thot(train, test, Path(folder))
    ratios = {
        "train_ratio": round(theirs["train_seconds"] / ours["train_seconds"], 1),
        "decode_ratio": round(ours["sentences_per_second"] / theirs["sentences_per_second"], 1),
    }
    result = {"ratio": min(ratios.values()), **ratios, "pairs": len(train), "test_pairs": len(test)}
    result |= {"lrmt": ours, "thot_untuned": theirs, "ibm1": run_ibm1(train, arguments.ibm1_iterations)}
    print(json.dumps(result, indent=None if arguments.json else 2))


if __name__ == "__main__":
    main()
