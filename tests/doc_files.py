"""The files and runs that a documented command takes for granted, made from the packaged sample."""

import csv
import lzma
import os
import re
import shutil
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

import lrmt
from lrmt.config import read_recipe, recipe_names
from lrmt.training.presets import group_languages

FILE = re.compile(r"[\w/{}-]+\.(?:csv|tsv|xlsx|parquet|txt(?:\.xz)?|dev|devtest|ind|jav)\b")
RUN = re.compile(r"[\w/]*(?:runs/[\w/-]+|/run\b)")
OUTPUT = re.compile(r"""(?:--out |--html |--rejected |out="|write_\w+\(")([^\s"]+)""")
LANGUAGE = re.compile(r"""(?:--(source|target|language)\0|\b(source|target)=")([^\0"]+)""")
TRAINING_PAIRS, OTHER_PAIRS = 60, 6


class Provider:
    def __init__(self, home):
        self.home = home

    @contextmanager
    def inputs_of(self, words):
        """Whatever `words` name that is not there, for as long as they run."""
        pair = _languages(words)
        text = " ".join(words)
        for output in OUTPUT.findall(text):
            text = text.replace(output, "")
        text += "".join(
            Path(word).read_text() for word in words if word.endswith(".yaml") and Path(word).exists()
        )
        code = lrmt.resolve_language(pair[1]).code
        files = {Path(name.replace("{language}", code)) for name in FILE.findall(text)}
        files = [file for file in files if not file.exists()]
        for file in files:
            role = re.search(rf"\b(dev|test):? {re.escape(str(file))}", text)
            _write(file, pair, role[1] if role else "train", is_for_review="review" in words)
        runs = [run for run in map(Path, set(RUN.findall(text))) if not run.exists()]
        for run in runs:
            shutil.copytree(self.run(*pair), run)
        try:
            yield
        finally:
            for file in files:
                file.unlink()
            for run in runs:
                shutil.rmtree(run)
                with suppress(OSError):
                    os.removedirs(run.parent)

    def run(self, source, target):
        codes = [lrmt.resolve_language(language).code for language in (source, target)]
        if not (run := self.home / "-".join(codes)).exists():
            _write(pairs := self.home / f"{run.name}.csv", (source, target))
            lrmt.train("ibm1", ["iterations=2"], train=pairs, source=source, target=target, out=run)
        return run


def _languages(words):
    """Those that the command names, else its recipe's, else the sample's."""
    named = read_recipe(words[1]) if words[0] == "train" and words[1] in recipe_names() else {}
    if group := re.search(r"\bgroup=(\S+)", " ".join(words)):
        named["source"], named["target"], *_ = group_languages(group[1])
    named |= {option or key: value for option, key, value in LANGUAGE.findall("\0".join(words))}
    return named.get("source") or "ind", named.get("target") or named.get("language", "jav")


def _columns(file, pair, split):
    """Other languages borrow the sample's Indonesian and Javanese. Each kind of file has its own rows."""
    table = {code: lrmt.read_texts(f"sample:{split}", code).texts for code in ("eng", "ind", "jav")}
    source, target = (lrmt.resolve_language(language).code for language in pair)
    names = {source: pair[0], target: pair[1]}
    texts = {source: table.get(source, table["ind"]), target: table.get(target, table["jav"])}
    texts |= {"eng": table["eng"]} if target == "jav" else {}
    rows = slice(TRAINING_PAIRS if split == "train" else OTHER_PAIRS)
    if re.search("news|comments|new\\.", file.name):
        rows = slice(TRAINING_PAIRS, 2 * TRAINING_PAIRS)
    return {names.get(code, code): column[rows] for code, column in texts.items()}


def _write(file, pair, split="train", is_for_review=False):
    columns = _columns(file, pair, split)
    if re.search("lexicon|words|lists", str(file)):
        columns = {name: [text.split()[0].lower() for text in texts] for name, texts in columns.items()}
    elif is_for_review:  # half translated, or with machine translations
        sources, targets = columns[pair[0]], columns[pair[1]]
        drafts = {"first": [text.lower() for text in targets], "second": [text[:-1] for text in targets]}
        half = [text * (row % 2) for row, text in enumerate(targets)]
        columns = {pair[0]: sources} | (
            {pair[1]: half} if file.suffix == ".xlsx" else {pair[1]: targets} | drafts
        )
    rows = list(chain([list(columns)], zip(*columns.values(), strict=True)))
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".parquet":
        pq.write_table(pa.table(columns), file)
    elif file.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(file)
    elif file.suffix in (".csv", ".tsv"):
        with file.open("w", encoding="utf-8", newline="") as table:
            csv.writer(table, delimiter="," if file.suffix == ".csv" else "\t").writerows(rows)
    else:
        language = next((name for name in columns if name in file.name), pair[1])
        text = "".join(f"{line}\n" for line in columns[language]).encode()
        file.write_bytes(lzma.compress(text) if file.suffix == ".xz" else text)
