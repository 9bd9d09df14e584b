"""Retrieval as an axis of a sweep: each pool is read, embedded and searched once, for every k."""

from dataclasses import dataclass, field

from lrmt.corpus.pairs import Pairs, describe_left_out
from lrmt.corpus.read import read_pairs
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.retrieval.search import Example
from lrmt.storage import Folder
from lrmt.sweep.config import Corpus, SweepConfig, corpus_for
from lrmt.sweep.evaluation_sets import EvaluationSets
from lrmt.sweep.examples import HeldOut
from lrmt.translators.evaluation import EvaluationSet
from lrmt.translators.retrieval import Embedder, RetrievalSpec, Retriever, store_pool
from lrmt.translators.seen import hashes_of


@dataclass(frozen=True)
class Retrieved:
    """One point of the axis, for one dev or test set."""

    label: str | None = None
    spec: RetrievalSpec | None = None
    examples: list[list[Example]] = field(default_factory=list)
    """For each sentence, best first. A point with a smaller k takes the first of the same lists."""


class Retrievals:
    def __init__(
        self,
        config: SweepConfig,
        sets: EvaluationSets,
        embedders: dict[Embedder, tuple[Embedder, Folder]],
        folder: Folder,
        notes: list[str],
    ) -> None:
        """`embedders` gives each of the recipe's pinned, with the folder that it is relative to."""
        self.config, self.folder, self.notes = config, folder, notes
        self.seen: set[bytes] = set()
        """Hashes of the sentences in the pools."""
        self._held_out = sets.texts()
        self._embedders = {key: one.stored(origin, folder) for key, (one, origin) in embedders.items()}
        self._embeddings = {key: one.embeddings(folder) for key, one in self._embedders.items()}
        self._pools: dict[tuple[str, Language], Pairs] = {}
        self._points: dict[tuple[str, str, str], list[Retrieved]] = {}
        for language, members in sets.by_language.items():
            for source, target in config.pairs(language):
                self._search(language, [s for s in members if (s.source, s.target) == (source, target)])

    def points(self, data: EvaluationSet) -> list[Retrieved]:
        return self._points[data.source.code, data.target.code, data.split]

    def _search(self, language: Language, same: list[EvaluationSet]) -> None:
        """For the dev and test sets of one direction."""
        source, target = same[0].source, same[0].target
        partner = source if target == language else target
        points = self.config.retrieval_points(partner, language)
        found = [[Retrieved()] if (None, 0) in points else [] for _ in same]
        for entry in (entry for entry in self.config.retrieval if max(entry.k)):
            if not (corpus := self.config.pool_of(entry, partner, language)):
                self.notes.append(
                    f"No {entry.label_at(max(entry.k))} from {source.name} into {target.name}: "
                    "it has no parallel corpus in those languages."
                )
                continue
            pool = self._pool(corpus, language)
            embedder = self._embedders[entry.embedder] if entry.by == "embeddings" else None
            spec = store_pool(
                self.folder, pool if target == language else pool.reversed(), max(entry.k), embedder
            )
            retriever = Retriever(spec, self.folder, self._embeddings.get(entry.embedder))
            if len(retriever.pool) < spec.k:
                self.notes.append(
                    f"Corpus '{corpus.label}' has only {len(retriever.pool):,} pairs to retrieve."
                )
            for data, own in zip(same, found, strict=True):
                examples = retriever.examples(data.sources)
                own += [
                    Retrieved(entry.label_at(k), spec.model_copy(update={"k": k}), examples)
                    for k in entry.k
                    if k
                ]
        for data, own in zip(same, found, strict=True):
            self._points[source.code, target.code, data.split] = own

    def _pool(self, corpus: Corpus, language: Language) -> Pairs:
        """The whole corpus, partner first, less what holds a dev or test sentence."""
        if (corpus.label, language) in self._pools:
            return self._pools[corpus.label, language]
        partner = self.config.sides(corpus, language)[0]
        pairs = read_pairs(corpus_for(corpus.path, language, partner), partner, language, corpus.columns)
        held_out, name = HeldOut(self._held_out), f"Corpus '{corpus.label}' ({language.name})"
        rows = enumerate(zip(pairs.sources, pairs.targets, strict=True))
        pool = pairs.take(at for at, (one, other) in rows if not held_out.is_in({"a": one, "b": other}))
        if not pool:
            raise InputError(f"{name} has nothing to retrieve: every pair holds a dev or test sentence")
        if removed := len(pairs) - len(pool):
            self.notes.append(
                f"{name}: {removed:,} pairs hold a dev or test sentence and are never retrieved."
            )
        if left_out := describe_left_out(pairs.left_out):
            self.notes.append(f"{name}: {left_out}.")
        self.seen |= hashes_of([*pool.sources, *pool.targets])
        self._pools[corpus.label, language] = pool
        return pool
