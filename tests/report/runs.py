"""Run folders whose systems are references with noise, so that their ranking is known."""

import random

from lrmt.runs.folder import Run
from lrmt.runs.records import Cell, Translation, make_rows
from lrmt.storage import Folder, fingerprint


def made_up(language, sentences, split="test"):
    draw = random.Random(f"{language}{split}")
    words = [
        "".join(draw.choices("aeiou" + language * 2 + "kmnrst", k=draw.randint(2, 8))) for _ in range(300)
    ]
    return [" ".join(draw.choices(words, k=draw.randint(5, 14))) + "." for _ in range(sentences)]


def noised(references, quality, seed):
    """Each word is kept with probability `quality`, and otherwise gives way to one from elsewhere."""
    draw, pool = random.Random(seed), " ".join(references).split()
    return [
        " ".join(word if draw.random() < quality else draw.choice(pool) for word in reference.split())
        for reference in references
    ]


class RunBuilder:
    def __init__(self, location, texts=None, kind="sweep", notes=()):
        self.run = Run(location if isinstance(location, Folder) else Folder.at(location))
        self.run.start(kind, {"name": "made up"}, {}, notes)
        self.texts = texts or (
            lambda language, split: made_up(language, 60 if split == "test" else 30, split)
        )
        self.cells, self.translators, self._written = [], {}, set()

    def add(self, name, quality, split="test", direction="eng-jav", *, edit=None, seed=0, **settings):
        """A cell of the translator `name`. `edit` may change its {index: Translation} before it is stored."""
        source, target = direction.split("-")
        sources, references = self.texts(source, split), self.texts(target, split)
        cell = Cell(
            id=fingerprint(name, split, direction, seed),
            translator=fingerprint(name),
            source_language=source,
            target_language=target,
            split=split,
            sentences=len(sources),
            **{"method": "phrase"} | settings,
        )
        self.cells.append(cell)
        self.translators[cell.translator] = (
            {"kind": "copy"} if quality is None else {"kind": "noise", "name": name}
        )
        if cell.id not in self._written:
            self._written.add(cell.id)
            texts = sources if quality is None else noised(references, quality, cell.id)
            rows = {
                n: Translation(text, text, output_tokens=len(text.split())) for n, text in enumerate(texts)
            }
            self.commit(cell, (edit(rows) if edit else rows))
        return cell

    def commit(self, cell, rows):
        sides = (
            self.texts(language, cell.split) for language in (cell.source_language, cell.target_language)
        )
        sources, references = ([texts[n] for n in rows] for texts in sides)
        self.run.commit(make_rows(cell.id, list(rows), sources, references, list(rows.values())))

    def system(self, name, dev, test, direction="eng-jav", **settings):
        self.add(name, dev, "dev", direction, **settings)
        return self.add(name, test, "test", direction, **settings)

    def baseline(self, direction="eng-jav"):
        return self.system("copy", None, None, direction, method="copy")

    def curve(self, qualities, corpus="pairs", order="first", repeats=2, direction="eng-jav", **options):
        """A ladder as a sweep lists it. `qualities` maps budgets to a quality, or to (dev, test).

        `at(budget, repeat)` gives further settings of a rung, or None where that repeat had stopped.
        """
        model, at = options.get("model", "org/model"), options.get("at", lambda budget, repeat: {})
        for budget, quality in qualities.items():
            dev, test = quality if isinstance(quality, tuple) else (quality, quality)
            for repeat in range(repeats):
                if (more := at(budget, repeat)) is None:
                    continue
                draw = repeat if order == "random" else 0
                name = f"{model} {corpus} {order} {budget} {draw}" if budget else f"{model} zero"
                settings = {"method": "many-shot", "model": model, "corpus": corpus, "order": order}
                settings |= {"language": "jav", "budget": budget, "repeat": repeat, "seed": repeat} | more
                self.add(name, test, "test", direction, **settings)
                if repeat == draw:
                    self.add(name, dev, "dev", direction, **settings)

    def done(self):
        self.run.set_cells(self.cells, self.translators)
        return self.run


def first_half(rows):
    return {index: row for index, row in rows.items() if index < len(rows) // 2}
