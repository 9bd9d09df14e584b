"""A study's corpora, and the part of them that each trial gets."""

from collections.abc import Sequence
from dataclasses import replace

from lrmt.corpus.pairs import Pairs, Texts
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language, resolve_languages
from lrmt.training.data import Bitexts, TrainingData, joined, note_left_out
from lrmt.training.leaks import Draw
from lrmt.training.multiway import MultiwayReader
from lrmt.training.studies.arms import Mix
from lrmt.training.studies.monolingual import cleaned, identifier_of
from lrmt.training.studies.settings import StudySettings


class StudyData:
    def __init__(self, settings: StudySettings) -> None:
        self._settings, reader = settings, MultiwayReader(settings)
        self.seed, self._public = reader.read(settings.public)
        self._draw = Draw({_couple(one): one.train for one in self.seed.pairs}, reader.pivot, settings.seed)
        self._unused = resolve_languages(settings.unused_seed)
        if strangers := [language.name for language in self._unused if language not in reader.languages]:
            raise InputError(f"unused_seed: {strangers[0]} is not a language of the study")
        self._samples: dict[Language, list[str]] = {}
        for name, corpora in settings.other_languages.items():
            language = resolve_language(name)
            self._samples[language] = [text for corpus in corpora for text in corpus.texts(language).texts]

    def has_public(self, pairs: Sequence[TrainingData]) -> bool:
        return any(self._public.get(_couple(pair)) for pair in pairs)

    def parallel(self, mix: Mix, pairs: Sequence[TrainingData]) -> Bitexts:
        """Those of `pairs` for which the mix has anything."""
        mixed = []
        for pair in pairs:
            public = self._public.get(_couple(pair), joined()) if mix.has_public else joined()
            if train := joined(public, self._seed_part(mix, pair)):
                mixed.append(replace(pair, train=train, monolingual=([], [])))
        return Bitexts(mixed)

    def with_monolingual(self, mix: Mix, pairs: Sequence[TrainingData]) -> Bitexts:
        """The language identifier learns from the mix's own pairs, so it knows no more than the trial."""
        settings, data = self._settings, self.parallel(mix, pairs)
        known = {language: list(texts) for language, texts in self._samples.items()}
        for one in data.directions:
            known.setdefault(one.source, []).extend(one.train.sources)
        identifier = identifier_of(known) if settings.filter_language and data.pairs else None
        texts: dict[Language, Texts] = {}
        for language in dict.fromkeys(one.source for one in data.directions):
            given = self._monolingual(language, pairs, set(known[language]))
            texts[language] = cleaned(given, language, identifier, settings.max_monolingual, settings.seed)
            note_left_out(data.notes, f"Monolingual {language.name}", texts[language].left_out)
        for pair in data.pairs:
            pair.monolingual = texts[pair.source].texts, texts[pair.target].texts
        return data

    def _monolingual(self, language: Language, pairs: Sequence[TrainingData], learned: set[str]) -> list[str]:
        sides = [one for one in Bitexts(list(pairs)).directions if one.source == language]
        seed = (text for one in sides for text in one.train.sources) if language in self._unused else ()
        return [*sides[0].monolingual[0], *dict.fromkeys(text for text in seed if text not in learned)]

    def _seed_part(self, mix: Mix, pair: TrainingData) -> Pairs:
        if mix.size is None:
            return joined()
        return pair.train if mix.size == "all" else self._draw.first(_couple(pair), pair.train, mix.size)


def _couple(pair: TrainingData) -> tuple[Language, Language]:
    return pair.source, pair.target
