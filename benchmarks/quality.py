"""Trains the statistical systems on public corpora with their defaults: the figures of docs/quality.md."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from data import DATA

import lrmt
from lrmt.corpus.read import read_pairs
from lrmt.runs.folder import Run
from lrmt.training.methods.ibm1 import smoothing_table

NUSA, SEED, BHINNEKA = ("btk", "jav", "sun"), ("fur", "lij", "ban"), ("abs", "mkn", "aoz", "day", "mak")


def nusatranslation(language: str, _: Path) -> dict:
    splits = {"train": "train", "dev": "valid", "test": "test"}
    files = {
        name: DATA / f"nusatranslation/nusa_kalimat-mt-{language}-{split}.csv"
        for name, split in splits.items()
    }
    return files | {"source": "ind", "target": language, "columns": "ind_text,tgt_text"}


def nllb_seed(language: str, _: Path) -> dict:
    patterns = {"train": "nllb-seed/{}_Latn", "dev": "flores200/dev/{}_Latn.dev"}
    patterns["test"] = "flores200/devtest/{}_Latn.devtest"
    files = {
        name: f"{DATA / path.format('eng')},{DATA / path.format(language)}" for name, path in patterns.items()
    }
    return files | {"source": "eng", "target": language}


def bhinneka(language: str, folder: Path) -> dict:
    """Every fifth pair is for testing; lrmt holds dev pairs out of the others."""
    pairs = read_pairs(DATA / "bhinneka" / f"{language}.xlsx", "ind", language)
    rows = [
        json.dumps({"source": a, "target": b}) + "\n"
        for a, b in zip(pairs.sources, pairs.targets, strict=True)
    ]
    train, test = folder / f"{language}-train.jsonl", folder / f"{language}-test.jsonl"
    test.write_text("".join(rows[4::5]), encoding="utf-8")
    del rows[4::5]
    train.write_text("".join(rows), encoding="utf-8")
    return {"train": train, "test": test, "source": "ind", "target": language}


def measure(language: str, folder: Path) -> Iterator[dict]:
    options = (nusatranslation if language in NUSA else nllb_seed if language in SEED else bhinneka)(
        language, folder
    )
    for method in ("ibm1", "phrase") if language in BHINNEKA else ("phrase",):
        out = folder / f"{language}-{method}"
        result = lrmt.train(method, **options, out=out)
        if language in BHINNEKA:
            run = Run.open(out)
            cells = [cell for cell in run.cells() if cell.source_language == "ind"]
            yield from (
                row
                for row in smoothing_table(run, cells).to_pylist()
                if method == "ibm1" or row["method"] != "copy"
            )
        else:
            for row in result.scores.to_pylist():
                if row["split"] == "test":
                    scores = {metric: round(row[metric], 2) for metric in ("bleu", "chrf++")}
                    yield {"direction": row["direction"], "method": row["method"], **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--languages", nargs="+", choices=(every := NUSA + SEED + BHINNEKA), default=every)
    parser.add_argument("--out", type=Path, help="keep the run folders here")
    parser.add_argument("--json", action="store_true")
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for language in arguments.languages:
            for row in measure(language, folder):
                rows.append(row)
                print("|", " | ".join(map(str, row.values())), "|", flush=True)
    if arguments.json:
        print(json.dumps({"rows": rows}))


if __name__ == "__main__":
    main()
