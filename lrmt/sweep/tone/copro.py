"""Better instructions by DSPy's COPRO. DSPy leads the search; every prompt runs on the sweep's own engine."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import Any

from lrmt.engines.base import Completion
from lrmt.engines.openai_api import endpoint
from lrmt.errors import InputError, RunError
from lrmt.prompts.ladder import Ladder, Rung
from lrmt.prompts.prompter import Prompter
from lrmt.prompts.replies import without_thoughts
from lrmt.prompts.templates import Query, Templates
from lrmt.report.tone_scores import sentence_scores
from lrmt.retrieval.dense import Embeddings
from lrmt.runs.folder import Run
from lrmt.runs.records import Translation
from lrmt.storage import fingerprint
from lrmt.sweep.pool import Pool
from lrmt.sweep.queries import QuerySet
from lrmt.sweep.replica import Context
from lrmt.sweep.scheduler import Replica
from lrmt.sweep.subjects import Subject
from lrmt.sweep.tasks import Costs
from lrmt.sweep.tone.config import OPTIMISED, Copro, Prompt
from lrmt.sweep.tone.judge import Judge
from lrmt.sweep.tone.questions import Questions, returnable
from lrmt.translators.evaluation import EvaluationSet
from lrmt.translators.kinds.prompted import QUERY_ROOM
from lrmt.translators.setup import Hardware, choose_setup

FORMAT_VERSION = 1
MAX_INSTRUCTION_CHARACTERS = 1500
ONLY_THE_INSTRUCTION = "The task is translation that keeps the tone. Reply with the new instruction alone."

Propose = Callable[[str, int], list[str]]
"""From DSPy's request, and how many answers it wants."""

log = logging.getLogger(__name__)


def check_dspy() -> None:
    if not find_spec("dspy"):
        raise InputError("copro needs DSPy: pip install 'lrmt[dspy]'")


def search(start: str, propose: Propose, score: Callable[[str], float], settings: Copro) -> dict[str, float]:
    """Each instruction that COPRO tried, with its score from 0 to 100; `start` is the first."""
    import dspy

    scores = {start: score(start)}
    failures: list[Exception] = []

    class Writer(dspy.Adapter):
        """Asks in plain words: small models cannot keep to the markers of DSPy's own format."""

        def __call__(self, lm: Any, lm_kwargs: Any, signature: Any, demos: Any, inputs: Any) -> Any:
            given = [
                line for value in inputs.values() for line in ([value] if isinstance(value, str) else value)
            ]
            if failures:
                raise failures[0]
            answers = propose(
                "\n\n".join([signature.instructions, "\n".join(given), ONLY_THE_INSTRUCTION]), lm_kwargs["n"]
            )
            return [
                {"proposed_instruction": answer or start, "proposed_prefix_for_output_field": "Translation:"}
                for answer in answers
            ]

    class Translator(dspy.Module):
        """One call stands for the whole practice set, so that the engine gets it as one batch."""

        def __init__(self) -> None:
            self.translate = dspy.Predict(dspy.Signature("text -> translation", start))

        def forward(self, text: str) -> Any:
            instruction = self.translate.signature.instructions
            try:
                if instruction not in scores and not failures:
                    scores[instruction] = score(instruction)
            except Exception as error:  # DSPy would log it, and count the instruction as a bad one
                failures.append(error)
            return dspy.Prediction(score=scores.get(instruction, 0) / 100)

    logging.getLogger("dspy").setLevel(logging.WARNING)
    optimiser = dspy.COPRO(
        metric=lambda _, prediction: prediction.score,
        breadth=settings.breadth,
        depth=settings.depth,
        init_temperature=settings.temperature,
    )
    with dspy.context(lm=dspy.BaseLM("lrmt", cache=False), adapter=Writer()):
        trainset = [dspy.Example(text="").with_inputs("text")]
        optimiser.compile(Translator(), trainset=trainset, eval_kwargs={"num_threads": 1})
    if failures:
        raise failures[0]
    return scores


@dataclass
class _Practice:
    """One model in one direction, with no examples, as in the paper."""

    subject: Subject
    generate: Callable[[Any], list[Completion]]
    questions: Questions
    judge: Judge
    embeddings: Embeddings
    settings: Copro

    def _prompter(self, templates: Templates, **decoding: Any) -> Prompter:
        tokenizer = self.subject.tokenizer
        shared = "" if self.subject.model.is_remote else Rung(tokenizer, Ladder.tokenise(tokenizer, []), 0)
        return Prompter(templates, self.questions.config.decoding.model_copy(update=decoding), shared)

    def _ask(self, prompter: Prompter, queries: Sequence[Query], data: Any) -> list[Translation]:
        requests = prompter.requests(queries, data.source, data.target)
        # Equal queries, as the proposals' are, must draw differently.
        completions = self.generate([replace(one, seed=one.seed + at) for at, one in enumerate(requests)])
        if failure := next((one for one in completions if one.is_retryable), None):
            raise RunError(f"COPRO stopped: {failure.error}")
        pairs = zip(completions, queries, strict=True)
        return [prompter.translation(one, query, data.source, data.target) for one, query in pairs]

    def _translate(self, asked: QuerySet) -> list[Translation]:
        return self._ask(self._prompter(asked.templates), asked.queries, asked.data)

    def propose(self, request: str, count: int) -> list[str]:
        config = self.questions.config
        temperature = None if config.decoding.temperature is None else self.settings.temperature
        templates = Templates(system=config.system, query="{{ text }}")
        prompter = self._prompter(templates, temperature=temperature, max_tokens_per_byte=None)
        replies = self._ask(prompter, [Query(request)] * count, self.questions.direction)
        return [
            " ".join(without_thoughts(one.raw_output).split())[:MAX_INSTRUCTION_CHARACTERS] for one in replies
        ]

    def score(self, instruction: str) -> float:
        direction = self.questions.direction
        texts = direction.practice
        data = EvaluationSet(direction.source, direction.target, "dev", texts, [""] * len(texts))
        asked = self.questions.plain(data, _rewritten(self.questions, instruction), None)
        outputs = self._translate(asked)
        backs = self._translate(self.questions.backward(asked, None, outputs))
        returned = dict(zip(returnable(outputs), backs, strict=True))
        score = float(sentence_scores(self.judge.measure(self.embeddings, texts, outputs, returned)).mean())
        log.info("COPRO, %s into %s: %.2f", self.subject.model.name, direction.target.name, score)
        return score


def _rewritten(questions: Questions, instruction: str) -> Prompt:
    return questions.config.prompts[0].model_copy(update={"label": OPTIMISED, "instruction": instruction})


def optimised_prompts(
    run: Run,
    mark: bytes,
    subjects: Mapping[str, Subject],
    hardware: Hardware,
    embeddings: Embeddings,
    questions: Mapping[str, Questions],
    judges: Mapping[str, Judge],
) -> dict[str, dict[str, Prompt]]:
    """By target and model. Each search is kept in the run folder, so a resumed run asks the same."""
    prompts: dict[str, dict[str, Prompt]] = {target: {} for target in questions}
    config, searches = next(iter(questions.values())).config, []
    for name, subject in subjects.items() if config.copro else ():
        assert config.copro
        window = min(subject.window, QUERY_ROOM + config.decoding.max_tokens)
        setup = choose_setup(subject.model, subject.card, window, hardware)
        pool = Pool({name: Context(run, mark, config.decoding, subject.tokenizer, ())}, hardware)
        generate = _on_demand(pool, setup, window)
        try:
            for target, asking in questions.items():
                key = fingerprint(
                    config.model_dump(mode="json", include={"copro", "system", "decoding", "embedder"}),
                    [subject.model.revision or [endpoint(), name], setup.engine, setup.dtype],
                    [
                        config.prompts[0].model_dump(),
                        asking.direction.source.code,
                        target,
                        asking.direction.practice,
                    ],
                )
                if not run.folder.exists(file := f"copro/{key}.json"):
                    practice = _Practice(subject, generate, asking, judges[target], embeddings, config.copro)
                    scores = search(
                        config.prompts[0].instruction, practice.propose, practice.score, config.copro
                    )
                    run.folder.write_json(file, {"format_version": FORMAT_VERSION, "scores": scores})
                scores = run.folder.read_json(file)["scores"]
                prompts[target][name] = _rewritten(asking, max(scores, key=scores.get))
                searches.append({"model": name, "target": target, "file": file})
        finally:
            pool.close()
    run.record(copro=searches)
    return prompts


def _on_demand(pool: Pool, setup: Any, window: int) -> Callable[[Any], list[Completion]]:
    """An engine's `generate`, on a replica that starts at the first call."""

    @cache
    def replica() -> Replica:
        started = Replica(0, setup, Costs(), 0.0)
        pool.start(started, setup, window, setup.model.max_batch)
        return started

    return lambda requests: pool.generate(replica(), requests)
