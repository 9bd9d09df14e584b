"""Minimum-Bayes-risk selection: of several systems' translations, the one that agrees most with the rest."""

from collections.abc import Sequence
from itertools import permutations
from typing import Literal

import numpy as np
from pydantic import Field

from lrmt.languages import Language
from lrmt.runs.records import Translation
from lrmt.storage import Folder
from lrmt.translators.kinds.nested import NestedSpec
from lrmt.translators.spec import Spec, Translator

MAX_MEMBERS = 4


class MbrSpec(Spec):
    kind: Literal["mbr"] = "mbr"
    members: list[NestedSpec] = Field(min_length=2, max_length=MAX_MEMBERS)
    """The best first, since ties go to the earlier."""

    def load(self, folder: Folder) -> "MbrTranslator":
        """Prompted members share their chat model, of which the machine may hold only one copy."""
        from lrmt.translators.kinds.prompted import PromptedSpec, load_together

        parts = [member.located(folder) for member in self.members]
        chats = iter(load_together((spec, at) for spec, at in parts if isinstance(spec, PromptedSpec)))
        return MbrTranslator(
            [next(chats) if isinstance(spec, PromptedSpec) else spec.load(at) for spec, at in parts]
        )

    def files(self) -> list[str]:
        return [name for member in self.members for name in member.files()]


class MbrTranslator:
    def __init__(self, members: Sequence[Translator]) -> None:
        self.members = members

    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        return select([member.translate(texts, source, target) for member in self.members])


def select(outputs: Sequence[Sequence[Translation]]) -> list[Translation]:
    """For each text, the member's translation with the highest total chrF++ against the other members'.

    A member that cannot translate a text has no say. One that failed for a passing reason fails the text,
    since another try might choose otherwise.
    """
    from lrmt.metrics.overlap import chrf_of_sums, sentence_statistics

    if not outputs[0]:
        return []
    texts = [[one.hypothesis for one in member] for member in outputs]
    utility = np.zeros((len(outputs), len(outputs[0])))
    for candidate, reference in permutations(range(len(outputs)), 2):
        utility[candidate] += chrf_of_sums(sentence_statistics(texts[candidate], texts[reference], "13a"))
    utility[np.array([[one.error is not None for one in member] for member in outputs])] = -np.inf
    utility[np.array([[one.is_retryable for one in member] for member in outputs])] = np.inf
    chosen = utility.round(6).argmax(0)  # rounded, so that the order of a sum breaks no tie
    return [outputs[member][place] for place, member in enumerate(chosen)]


SPEC = MbrSpec
