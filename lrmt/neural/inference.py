"""Beam search through CTranslate2. Imports neither torch nor transformers, so it starts fast."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import regex
from tokenizers import Tokenizer

from lrmt.corpus.sentences import split_sentences
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.neural.decoding import MAX_TOKENS, Decoding
from lrmt.neural.engine import naming_faults, shared_engine
from lrmt.neural.pieces import END, Pieces
from lrmt.neural.search import Tokens
from lrmt.runs.records import Translation

BATCH_TOKENS = {"cpu": 4096, "cuda": 32768}
"""Source tokens times beams. The last batches may have half as many again."""
SHORTEST = 32
"""Shorter sentences count as this long, since each beam holds a score for the whole vocabulary."""
UNSPACED_SCRIPTS = ("Hans", "Hant", "Jpan")

_LINE = regex.compile(r"\S(?:[^\n]*\S)?")
_WORD = regex.compile(r"[\p{L}\p{N}]")


@dataclass(frozen=True)
class _Output:
    text: str
    num_tokens: int = 0
    is_capped: bool = False


class NeuralTranslator:
    def __init__(
        self, directory: Path, tags: Mapping[str, str], decoding: Decoding, alphabet: Sequence[str] | None
    ) -> None:
        self.tags, self.decoding = tags, decoding
        with naming_faults(directory):
            self.pieces = Pieces(Tokenizer.from_file(str(directory / "tokenizer.json")), tags.values())
        self.engine = shared_engine(directory, decoding.compute_type, alphabet, self.pieces.tokenizer)
        for tag in tags.values():
            if self.pieces.tokenizer.token_to_id(tag) is None:
                raise InputError(f"the model in {directory} has no language token {tag}")

    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        source_tag, target_tag = self._tag(source), self._tag(target)
        lines = {line: self._split(line) for text in texts for line in _LINE.findall(text)}
        # What holds no word, such as a rule of dashes, is copied: a model would make something up.
        worded = list(dict.fromkeys(one for each in lines.values() for one in each if _WORD.search(one)))
        token = self.pieces.tokenizer.id_to_token
        sources = {
            sentence: [source_tag, *map(token, ids), END]
            for sentence, ids in zip(worded, self.pieces.encode(worded), strict=True)
        }
        fitting = {sentence: tokens for sentence, tokens in sources.items() if len(tokens) <= MAX_TOKENS}
        outputs = self._search(fitting, target_tag)

        space = "" if target.script in UNSPACED_SCRIPTS else " "

        def joined(line: regex.Match[str]) -> str:
            return space.join(outputs.get(one, _Output(one)).text for one in lines[line[0]])

        def record(text: str) -> Translation:
            sentences = [one for line in _LINE.findall(text) for one in lines[line] if one in sources]
            lengths = [len(sources[one]) for one in sentences]
            if (longest := max(lengths, default=0)) > MAX_TOKENS:
                return Translation.failed(f"a sentence has {longest:,} tokens; the limit is {MAX_TOKENS:,}")
            hypothesis = _LINE.sub(joined, text)
            return Translation(
                hypothesis,
                hypothesis,
                "length" if any(outputs[one].is_capped for one in sentences) else "stop",
                prompt_tokens=sum(lengths),
                output_tokens=sum(outputs[one].num_tokens for one in sentences),
            )

        return [record(text) for text in texts]

    def _is_listed(self, source: Tokens) -> bool:
        """A sentence with a letter of another script may have to copy it, and gets the whole vocabulary."""
        return self.decoding.shortlist and self.engine.shortlist.issuperset(source)

    def _tag(self, language: Language) -> str:
        if language.code not in self.tags:
            raise InputError(f"this model translates among {', '.join(self.tags)}, not {language.code}")
        return self.tags[language.code]

    def _split(self, line: str) -> list[str]:
        return split_sentences(line) if self.decoding.split_sentences else [line]

    def _search(self, sources: Mapping[str, Tokens], tag: str, by_cap: bool = False) -> dict[str, _Output]:
        """A batch has one cap. A search that outran its sentence's own is done again, as if alone."""
        if not sources:
            return {}
        search = self.engine.search(len(sources) * self.decoding.beam_size)
        budget = BATCH_TOKENS[self.engine.device] // self.decoding.beam_size
        lengths = {sentence: len(tokens) for sentence, tokens in sources.items()}
        kinds = {one: (self._is_listed(its), by_cap and self._steps(its)) for one, its in sources.items()}
        ordered = sorted(sources, key=lambda sentence: (kinds[sentence], -lengths[sentence]))
        batches = [
            batch
            for _, alike in groupby(ordered, kinds.__getitem__)
            for batch in deal(list(alike), lengths, budget, search.model.replicas)
        ]
        asked = [([sources[one] for one in batch], self._options(sources[batch[0]])) for batch in batches]
        outputs, outran = {}, {}
        for sentence, (best, steps) in zip(chain(*batches), search(asked, tag), strict=True):
            if steps > self._steps(sources[sentence]):
                outran[sentence] = sources[sentence]
            else:
                outputs[sentence] = self._output(best[1:])
        return outputs | self._search(outran, tag, by_cap=True)

    def _steps(self, source: Tokens) -> int:
        """The most that its search may take. Writing the tag is one."""
        return self.decoding.cap(len(source) - 2) + 1

    def _options(self, longest: Tokens) -> dict[str, Any]:
        return {
            "beam_size": self.decoding.beam_size,
            "length_penalty": self.decoding.length_penalty,
            "no_repeat_ngram_size": self.decoding.no_repeat_ngram_size,
            "min_decoding_length": self.decoding.min_output_tokens + 1,
            "max_decoding_length": self._steps(longest),
            "max_input_length": 0,
            "use_vmap": self._is_listed(longest),
            "disable_unk": True,
            "return_end_token": True,
        }

    def _output(self, tokens: Tokens) -> _Output:
        ids = (id for id in map(self.pieces.tokenizer.token_to_id, tokens) if id is not None)
        return _Output(self.pieces.decode(ids), len(tokens), is_capped=tokens[-1:] != [END])


def deal(
    longest_first: list[str], lengths: Mapping[str, int], budget: int, replicas: int
) -> Iterator[list[str]]:
    """Batches in rounds of one for each replica, dealt like cards so that they end together."""
    start = 0
    while start < len(longest_first):
        size = replicas * max(budget // max(lengths[longest_first[start]], SHORTEST), 1)
        if len(longest_first) - start < 1.5 * size:  # a batch of a few reads all the weights too
            size = len(longest_first) - start
        for first in range(start, start + min(replicas, size)):
            yield longest_first[first : start + size : replicas]
        start += size
