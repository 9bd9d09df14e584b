"""What a tone sweep asks its models: each sentence, and then each translation back again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lrmt.prompts.templates import Query
from lrmt.report.tone_scores import BACKWARD, FORWARD
from lrmt.retrieval.dense import Embeddings
from lrmt.runs.records import Translation
from lrmt.storage import Folder
from lrmt.sweep.queries import QuerySet
from lrmt.sweep.retrieval import Retrieved
from lrmt.sweep.tone.config import OPTIMISED, Prompt, ToneConfig
from lrmt.sweep.tone.data import Direction
from lrmt.translators.evaluation import EvaluationSet
from lrmt.translators.hints import HintSpec
from lrmt.translators.retrieval import Embedder, Retriever, store_pool


class Questions:
    """For one direction."""

    def __init__(
        self,
        config: ToneConfig,
        direction: Direction,
        folder: Folder,
        embedder: Embedder,
        embeddings: Embeddings,
    ) -> None:
        self.config, self.direction = config, direction
        self._retrievers: list[Retriever] = []
        if most := max(config.k):
            dense = embedder if config.retrieval == "embeddings" else None
            self._retrievers = [
                Retriever(store_pool(folder, pool, most, dense, skips_itself=True), folder, embeddings)
                for pool in (direction.pool, direction.pool.reversed())
            ]

    def forward(self, optimised: dict[str, Prompt]) -> Iterator[QuerySet]:
        """Every prompt at every k, from one search. `optimised` has COPRO's prompt for each model."""
        prompts = [*((None, prompt) for prompt in self.config.prompts), *optimised.items()]
        for data in self.direction.sets:
            examples = self._retrievers[0].examples(data.sources) if self._retrievers else []
            for model, prompt in prompts:
                plain = self.plain(data, prompt, model)
                for k in sorted(self.config.k):
                    spec = self._retrievers[0].spec.model_copy(update={"k": k}) if k else None
                    yield plain.with_examples(Retrieved(None, spec, examples))

    def plain(self, data: EvaluationSet, prompt: Prompt, model: str | None) -> QuerySet:
        templates, queries = prompt.templates(self.config.system), list(map(Query, data.sources))
        labels = {"prompt": prompt.label, "k": 0}
        return QuerySet(self.direction.target, data, templates, HintSpec(), queries, labels, FORWARD, model)

    def backward(self, asked: QuerySet, model: str | None, translations: Sequence[Translation]) -> QuerySet:
        """The same system in the other direction. It never sees the sentence that it must recover."""
        rows = returnable(translations)
        texts, originals = (
            [translations[at].hypothesis for at in rows],
            [asked.data.sources[at] for at in rows],
        )
        data = EvaluationSet(asked.data.target, asked.data.source, asked.data.split, texts, originals)
        back = replace(
            asked,
            data=data,
            hint_spec=HintSpec(),
            queries=list(map(Query, texts)),
            method=BACKWARD,
            model=model,
        )
        if self.config.copro and asked.labels["prompt"] == OPTIMISED:  # its words may name the languages
            back = replace(back, templates=self.config.prompts[0].templates(self.config.system))
        if not (k := asked.labels["k"]):
            return back
        retriever = self._retrievers[1]
        spec = retriever.spec.model_copy(update={"k": k})
        return back.with_examples(Retrieved(None, spec, retriever.examples(texts, originals)))


def returnable(translations: Sequence[Translation]) -> list[int]:
    """The outputs that can be translated back."""
    return [at for at, one in enumerate(translations) if one.hypothesis.strip()]
