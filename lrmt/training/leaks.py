"""Keeps dev and test sentences out of training, in whichever language they would come in."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from lrmt.corpus.pairs import Pairs, Texts
from lrmt.corpus.sentences import split_sentences
from lrmt.corpus.splits import overlap_key
from lrmt.languages import Language
from lrmt.storage import fingerprint

Couple = tuple[Language, Language]
ByCouple = Mapping[Couple, Pairs]
MOST_JOINED = 4


def sentences_outside(lines: Texts, taken: set[str], keeps_lines: bool = False) -> Texts:
    """Monolingual text as sentences, since a paragraph may hold one of the `taken` keys.

    With `keeps_lines`, a line that holds none stays whole.
    """
    kept, removed = [], 0
    for line in lines.texts:
        sentences = split_sentences(line)
        keys = [overlap_key(sentence) for sentence in sentences]
        # A held-out row may itself be a few sentences.
        spans = (
            range(a, b) for a in range(len(keys)) for b in range(a + 1, min(a + MOST_JOINED, len(keys)) + 1)
        )
        found = {n for span in spans if "".join(keys[span.start : span.stop]) in taken for n in span}
        clean = [] if "".join(keys) in taken else [one for n, one in enumerate(sentences) if n not in found]
        kept += [line] if keeps_lines and len(clean) == len(sentences) else clean
        removed += len(sentences) - len(clean)
    return Texts(kept, lines.left_out + Counter({"in dev or test": removed}))


class Keys(dict[str, str]):
    """The `overlap_key` of each sentence, which multi-way data asks for many times."""

    def __missing__(self, text: str) -> str:
        self[text] = key = overlap_key(text)
        return key


class Translations:
    """Which sentences the corpora give as translations of each other."""

    def __init__(self, corpora: Iterable[ByCouple]) -> None:
        self.keys = Keys()
        self._links: dict[str, list[tuple[Language, str]]] = defaultdict(list)
        for (first, second), pairs in (item for corpus in corpora for item in corpus.items()):
            for source, target in zip(pairs.sources, pairs.targets, strict=True):
                self._links[self.keys[source]].append((second, self.keys[target]))
                self._links[self.keys[target]].append((first, self.keys[source]))

    def spread(self, *held_out: ByCouple) -> set[str]:
        """The keys of the held-out sentences, of their translations, of those translations' own, and so on.

        A chain never returns to a language. Otherwise a few wrong pairs with "Yes." would link everything.
        """
        frontier = {
            (self.keys[text], frozenset([language]))
            for held in held_out
            for couple, pairs in held.items()
            for language, texts in zip(couple, (pairs.sources, pairs.targets), strict=True)
            for text in texts
        }
        taken = {key for key, _ in frontier}
        while frontier:
            reached: dict[str, frozenset[Language]] = {}
            for key, visited in frontier:
                for language, other in self._links.get(key, ()):
                    if language not in visited and other not in taken:
                        chain = visited | {language}
                        reached[other] = reached.get(other, chain) & chain
            taken |= reached.keys()
            frontier = set(reached.items())
        return taken

    def without(self, corpus: ByCouple, taken: set[str]) -> dict[Couple, Pairs]:
        return {
            couple: pairs.take(
                row
                for row, (source, target) in enumerate(zip(pairs.sources, pairs.targets, strict=True))
                if self.keys[source] not in taken and self.keys[target] not in taken
            )
            for couple, pairs in corpus.items()
        }


class Draw:
    """A random order of sentences, in which a row of multi-way data has the same place in all its pairs."""

    def __init__(self, corpus: ByCouple, pivot: Language, seed: int) -> None:
        self._seed = seed
        self._originals = {
            (second, target): source
            for (first, second), pairs in corpus.items()
            if first == pivot
            for source, target in zip(pairs.sources, pairs.targets, strict=True)
        }

    def order(self, language: Language, sources: list[str]) -> list[int]:
        places = [fingerprint(self._seed, self._originals.get((language, text), text)) for text in sources]
        return sorted(range(len(sources)), key=places.__getitem__)

    def first(self, couple: Couple, pairs: Pairs, count: int | None) -> Pairs:
        """In the corpus's order. A larger `count` gives these pairs and more."""
        return pairs.take(sorted(self.order(couple[0], pairs.sources)[:count]))
