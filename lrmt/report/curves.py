"""A sweep's cells as scaling curves."""

from collections.abc import Sequence
from dataclasses import dataclass

from lrmt.report.board import language_name
from lrmt.report.results import Repeats, Scored, grouped
from lrmt.report.systems import short_model
from lrmt.runs.records import Cell

ORDERS = {"first": "first-k", "random": "random-k"}


@dataclass(frozen=True, eq=False)
class Rung:
    """The complete cells of one budget of one curve."""

    budget: int
    """Where the corpus or the window ran out, the tokens that it held: the fewest, if repeats differ."""
    limited_by: str | None
    test: Repeats
    dev: Repeats
    repeats: int
    """How many repeats got this far; some may be the same cell."""
    is_plain: bool

    @classmethod
    def of(cls, members: Sequence[Scored]) -> "Rung":
        test = [one for one in members if one.cell.split == "test"]
        cells = [one.cell for one in test]
        return cls(
            budget=min(cell.budget or 0 for cell in cells),
            limited_by=cells[0].limited_by,
            test=Repeats(test),
            dev=Repeats(one for one in members if one.cell.split == "dev"),
            repeats=len({cell.repeat for cell in cells}),
            is_plain=any(cell.attention == "plain" for cell in cells),
        )

    @property
    def step(self) -> int | str:
        """Equal for the rungs of two curves that were asked for the same thing."""
        return self.limited_by or self.budget

    @property
    def is_exact(self) -> bool:
        return len({member.cell.budget for member in self.test.members}) == 1


@dataclass(frozen=True, eq=False)
class Curve:
    cell: Cell
    """Any of its cells: they agree in model, corpus, language, direction, order and hints."""
    rungs: list[Rung]
    model: str
    label: str
    """What sets it apart from the others of its model, direction and order."""

    @property
    def zero_shot(self) -> Rung | None:
        return self.rungs[0] if self.rungs[0].step == 0 else None

    @property
    def repeats(self) -> int:
        return max(rung.repeats for rung in self.rungs)

    def peak(self, metric: str) -> Rung:
        """The paper's "best": chosen on the test set, so its score is optimistic."""
        return max(self.rungs, key=lambda rung: rung.test.value(metric) or 0)

    def dev_choice(self) -> Rung | None:
        judged = [rung for rung in self.rungs if rung.dev]
        return max(judged, key=lambda rung: rung.dev.value("chrf++") or 0, default=None)

    def has(self, metric: str) -> bool:
        return all(rung.test.has(metric) for rung in self.rungs)


def family(cell: Cell) -> tuple[str | None, ...]:
    """All that names a curve but its order."""
    return cell.method, cell.model, cell.corpus, cell.language, cell.direction, cell.hints


def find_curves(scored: Sequence[Scored]) -> list[Curve]:
    usable = [one for one in scored if one.cell.budget is not None and one.scores.is_complete]
    groups = grouped(usable, lambda one: (*family(one.cell), one.cell.order)).values()
    cells = [members[0].cell for members in groups]
    models = {cell.model for cell in cells}
    is_short_enough = len(set(map(short_model, models))) == len(models)
    namesakes = grouped(cells, lambda cell: (cell.direction, cell.corpus)).values()
    needs_language = any(len({cell.language for cell in same}) > 1 for same in namesakes)
    curves = []
    for cell, members in zip(cells, groups, strict=True):
        steps = grouped(members, lambda one: one.cell.limited_by or one.cell.budget).values()
        rungs = [Rung.of(step) for step in steps if any(one.cell.split == "test" for one in step)]
        rungs.sort(key=lambda rung: (rung.budget, bool(rung.limited_by)))
        language = language_name(cell.language) if needs_language and cell.language else None
        label = " + ".join(filter(None, [", ".join(filter(None, [cell.corpus, language])), cell.hints]))
        if rungs:
            model = short_model(cell.model) if is_short_enough else cell.model
            curves.append(Curve(cell, rungs, model or cell.method, label or cell.method))
    return curves
