"""`lrmt corpus filter` beside OpusFilter, and `lrmt corpus sample`, on distinct lines of real text.

Both tools run as commands, start-up included, on all cores, with the paper's rules and the removal of exact
duplicates. OpusFilter has no rule for the share of digits, punctuation or capitals, so it gets one as a
plug-in. Its cheapest filters come first, and it is spared writing the rejected rows, which lrmt does.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from data import DATA

from lrmt.corpus.read import read_texts
from lrmt.corpus.sentences import split_sentences
from lrmt.environments import ensure_environment
from lrmt.workbench import rules

RULES = rules.Rules()
SHARED_RULES = ["split=false", "skip=[near-duplicate]"]  # OpusFilter has no MinHash

RATIO_FILTER = f"""
import unicodedata
from opusfilter import FilterABC

class Kinds(dict):
    def __missing__(self, code):
        category = unicodedata.category(chr(code))
        blank = chr(code).isspace() or category == "Cf"
        kind = "U" if category == "Lu" else dict(L="l", M="l", N="d").get(category[0], "p")
        self[code] = " " if blank else kind
        return self[code]

class RatioFilter(FilterABC):
    kinds = Kinds()
    score_direction = None

    def score(self, pairs):
        for (text,) in pairs:
            kinds = text.translate(self.kinds)
            yield kinds.count("d"), kinds.count("p"), kinds.count("U"), kinds.count("l")

    def accept(self, score):
        digits, marks, capitals, small = score
        size = sum(score)
        return (digits <= {RULES.max_digits} * size and marks <= {RULES.max_punctuation} * size
                and capitals <= {RULES.max_capitals} * (capitals + small))
"""


def recombine(count: int) -> list[str]:
    """Distinct lines, each the first half of one real sentence and the second half of another."""
    files = sorted((DATA / "nusaparagraph").glob("*.csv"))
    sentences = [
        s.split() for file in files for text in read_texts(file).texts for s in split_sentences(text)
    ]
    choose, lines = random.Random(0).choice, {}
    while len(lines) < count:
        first, second = choose(sentences), choose(sentences)
        lines[" ".join(first[: len(first) // 2] + second[len(second) // 2 :])] = None
    return list(lines)


def opusfilter_steps(cores: int) -> dict:
    artifacts = "(?a)" + "|".join(rules.ARTIFACTS.values())
    filters = [
        {"LengthFilter": {"min_length": RULES.min_words, "max_length": RULES.max_words}},
        {"RegExpFilter": {"regexps": rules.SENTENCE_START, "accept_match": True}},
        {"RegExpFilter": {"regexps": "(?r)" + rules.SENTENCE_END, "accept_match": True}},  # from the end
        {"RatioFilter": {}, "module": "ratio_filter"},
        {"CharacterScoreFilter": {"scripts": ["Latin"], "thresholds": [1 - RULES.max_foreign]}},
        {"RegExpFilter": {"regexps": artifacts}},
    ]
    passed = {"inputs": ["all.txt"], "outputs": ["passed.txt"], "filters": filters, "n_jobs": cores}
    distinct = {"inputs": ["passed.txt"], "outputs": ["peer.txt"]}
    steps = [{"type": "filter", "parameters": passed}, {"type": "remove_duplicates", "parameters": distinct}]
    return {"common": {"output_directory": "."}, "steps": steps}


# A child's peak memory starts at that of its parent, so a small process in between does the measuring.
MEASURE = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


def timed(name: str, command: list[str], folder: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(folder)}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *command], cwd=folder, env=environment, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
    *shown, peak = done.stdout.splitlines()
    print(
        f"{name}: {seconds:.1f} s, largest process {int(peak) >> 10} MiB", *shown, sep="\n  ", file=sys.stderr
    )
    return {"seconds": round(seconds, 2), "peak_mib": int(peak) >> 10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    peer = ensure_environment("opusfilter", ["install", "opusfilter==3.3.1"]).with_name("opusfilter")
    cores = os.cpu_count() or 1
    lrmt = [sys.executable, "-m", "lrmt", "corpus"]

    def filtering(corpus: str, out: str, *words: str) -> list[str]:
        return [*lrmt, "filter", corpus, "--language", "jav", "--out", out, "--overwrite", *words]

    commands = {
        "opusfilter": [str(peer), "steps.yaml"],
        "lrmt": filtering("all.txt", "ours.txt", *SHARED_RULES),
        "lrmt_on_ray": filtering("all.txt", "ray.txt", "--ray", *SHARED_RULES),
        "lrmt_tenth": filtering("tenth.txt", "other.txt", *SHARED_RULES),
        "lrmt_all_rules": filtering("all.txt", "other.txt"),
        "lrmt_all_rules_tenth": filtering("tenth.txt", "other.txt"),
        "sample": [*lrmt, "sample", "all.txt", "--tokens", str(options.lines // 2), "--out", "sample.txt"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder, lines = Path(scratch), recombine(options.lines)
        for name, part in (("all.txt", lines), ("tenth.txt", lines[: len(lines) // 10])):
            (folder / name).write_text("\n".join(part) + "\n", encoding="utf-8")
        (folder / "ratio_filter.py").write_text(RATIO_FILTER)
        (folder / "steps.yaml").write_text(json.dumps(opusfilter_steps(cores), ensure_ascii=False), "utf-8")
        runs = {name: timed(name, command, folder) for name, command in commands.items()}
        ours, on_ray, theirs = ((folder / f"{name}.txt").read_bytes() for name in ("ours", "ray", "peer"))
        size = (folder / "all.txt").stat().st_size
    if ours != on_ray:
        sys.exit("lrmt kept other lines on Ray than without it")
    result = {
        "ratio": round(runs["opusfilter"]["seconds"] / runs["lrmt"]["seconds"], 2),
        "ratio_on_ray": round(runs["opusfilter"]["seconds"] / runs["lrmt_on_ray"]["seconds"], 2),
        "lines": options.lines,
        "mib": size >> 20,
        "cores": cores,
        "kept": ours.count(b"\n"),
        "kept_by_only_one": len(set(ours.split(b"\n")) ^ set(theirs.split(b"\n"))),
        "runs": runs,
    }
    print(json.dumps(result, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
