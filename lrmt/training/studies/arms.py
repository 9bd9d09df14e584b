"""A study's arms: which data each of its trials gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lrmt.report.studies import Arm
from lrmt.training.studies.settings import Size, StudySettings


@dataclass(frozen=True)
class Mix:
    """Parallel data."""

    size: Size | None
    """Of the seed data."""
    has_public: bool = False

    @property
    def label(self) -> str:
        seed = f"{self.size // 1000}k" if isinstance(self.size, int) and not self.size % 1000 else self.size
        return "+".join(str(part) for part in ("P" * self.has_public, seed) if part)

    def arm(self, method: str, addition: str = "") -> Arm:
        return Arm(method=method, mix=self.label, has_public=self.has_public, addition=addition)


def usable_sizes(sizes: Sequence[Size], available: int) -> list[Size]:
    """In rising order. One that would take every pair is `all`."""
    parts = sorted({size for size in sizes if isinstance(size, int) and size < available})
    return [*parts, "all"] if len(set(sizes)) > len(parts) else [*parts]


def mixes(sizes: Sequence[Size], has_public: bool) -> list[Mix]:
    """Section 4.2 of the paper: with public data, also that alone and the largest seed alone."""
    seeded = [Mix(size, has_public) for size in sizes]
    return [Mix(None, True), *seeded, replace(seeded[-1], has_public=False)] if has_public else seeded


def augmented(settings: StudySettings, among: Sequence[Mix]) -> list[Mix]:
    """The mixes that are trained again with monolingual text."""
    if not (settings.back_translation.rounds or settings.denoising):
        return []
    if settings.augment:
        return [mix for mix in among if mix.label in settings.augment]
    return [among[0], among[-2]] if among[0].has_public else [among[-1]]


def round_label(number: int, backward: str | None) -> str:
    """`backward` is None for the study's own model."""
    return f"BT{number if number > 1 else ''}{f'({backward})' if backward else ''}"
