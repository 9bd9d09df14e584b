"""The inputs of features.py: real text at two sizes, and models too small to hide lrmt's own work."""

import csv
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from data import DATA

import lrmt

SIZES = {
    "small": {"pairs": 600, "texts": 400, "lines": 100, "comments": 20, "pool": 20},
    "large": {"pairs": 60_000, "texts": 40_000, "lines": 10_000, "comments": 2000, "pool": 200},
}
"""`large` is ten times a seed corpus, a Bhinneka workbook, a FLORES split and the tone paper's sets."""
HELD_OUT = {"small": 40, "large": 400}  # dev and test pairs; the quickstart tests on 36
TOP_BUDGET = {"small": 256, "large": 10_240}  # the quickstart's is 1,024


def _corpora() -> Iterator[tuple]:
    for file in sorted((DATA / "nusatranslation").glob("*.csv")):
        yield file, "ind", "jav", "ind_text,tgt_text"
    for file in sorted((DATA / "nusax" / "mt").glob("*.csv")):
        for language in ("ace", "ban", "bjn", "bug", "jav", "mad", "min", "nij", "sun", "bbc"):
            yield file, "ind", language
    for language in ("abs", "aoz", "day", "mak", "mkn"):
        yield DATA / "bhinneka" / f"{language}.xlsx", "ind", language
    for split in ("dev", "devtest"):
        for language in ("ban", "jav", "sun", "zsm"):
            files = (DATA / "flores200" / split / f"{code}_Latn.{split}" for code in ("ind", language))
            yield ",".join(map(str, files)), "ind", language


@cache
def pooled_pairs() -> list[tuple[str, str]]:
    """No one language has enough, so Indonesian is paired with all its neighbours, which pass as Javanese."""
    read = (lrmt.read_pairs(*corpus) for corpus in _corpora())
    pairs = (pair for one in read for pair in zip(one.sources, one.targets, strict=True))
    distinct = list(dict.fromkeys((" ".join(a.split()), " ".join(b.split())) for a, b in pairs))
    random.Random(0).shuffle(distinct)
    return distinct


def write_inputs(folder: Path, size: str) -> None:
    counts, held = SIZES[size], HELD_OUT[size]
    dev, test, rest = pooled_pairs()[:held], pooled_pairs()[held : 2 * held], pooled_pairs()[2 * held :]
    if len(rest) < counts["pairs"]:
        raise SystemExit(f"{DATA} has only {len(rest):,} of the {counts['pairs']:,} pairs that are needed")
    tables = {"pairs": rest[: counts["pairs"]], "dev": dev, "test": test, "pool": rest[-counts["pool"] :]}
    sources, targets = zip(*rest, strict=True)
    texts = {
        "texts.txt": list(dict.fromkeys(targets))[: counts["texts"]],
        "comments.txt": list(dict.fromkeys(sources))[: counts["comments"]],
        "lines.ind": sources[-counts["lines"] :],
        "lines.jav": targets[-counts["lines"] :],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, pairs in tables.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("ind", "jav"), *pairs])
    for name, lines in texts.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_models(folder: Path) -> None:
    """Random weights, two layers. The chat model has a real tokenizer, and also serves as the embedder."""
    from nllb_checkpoint import save_nllb, shape

    from tests.tiny_models import save_tiny_model

    save_tiny_model(folder / "chat", max_position_embeddings=16_384)
    save_nllb(
        folder / "nllb", [text for pair in pooled_pairs()[:2000] for text in pair], 2000, **shape(2, 32, 2)
    )
