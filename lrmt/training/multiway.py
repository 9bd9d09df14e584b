"""Reading corpora of any number of languages into language pairs."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from lrmt.corpus.catalog import parse_name
from lrmt.corpus.pairs import Pairs
from lrmt.corpus.splits import hold_out
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language, resolve_languages
from lrmt.training.data import Bitexts, Corpus, DataRecipe, TrainingData, joined, note_left_out
from lrmt.training.language_files import held_languages
from lrmt.training.leaks import ByCouple, Couple, Draw, Translations, sentences_outside
from lrmt.training.presets import group_languages


def as_list(value: object) -> object:
    """`languages=eng,fur` is the same as `languages=[eng,fur]`."""
    if isinstance(value, str):
        return [value] if "/" in value else [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


Names = Annotated[list[str], BeforeValidator(as_list)]


class MultiwayRecipe(DataRecipe):
    languages: Names = Field(default_factory=list)
    """Beside source and target. The first of them all is the pivot."""
    group: str | None = None
    """A named list of languages. Those that no corpus has are left out."""
    pairs: Literal["pivot", "all"] = "pivot"
    """Of a corpus that has the pivot: learn each language with the pivot, or every two languages."""
    scored_pairs: Literal["pivot", "all"] = "pivot"
    dev_pairs: PositiveInt | None = 200
    """How many dev sentences are translated in each direction."""


MULTIWAY_LOCATIONS = frozenset({"languages", "group", "pairs", "scored_pairs", "dev_pairs"})


class MultiwayReader:
    def __init__(self, recipe: MultiwayRecipe) -> None:
        self.recipe = recipe
        self.notes: list[str] = []
        self._asked = resolve_languages([recipe.source, recipe.target, *recipe.languages])
        grouped = resolve_languages(group_languages(recipe.group)) if recipe.group else ()
        first = resolve_languages([recipe.source])
        self.languages = list(dict.fromkeys([*first, *grouped[:1], *self._asked, *grouped]))
        if len(self.languages) < 2:
            raise InputError("training needs two languages: give --source and --target, languages or a group")
        if not recipe.train:
            raise InputError("training needs --train")
        self.pivot = self.languages[0]
        self._main: set[Couple] = set()
        """The couples that `pairs: pivot` would read."""

    def read(self, more: Sequence[Corpus] = ()) -> tuple[Bitexts, ByCouple]:
        """The recipe's data, and the pairs of `more`, with dev and test kept out of both."""
        recipe = self.recipe
        train, extra = self._training(recipe.train, recipe.columns), self._training(more, None)
        couples = [one for one in combinations(self.languages, 2) if one in train or one in extra]
        self._check_languages(couples)
        scored = [one for one in couples if recipe.scored_pairs == "all" or one in self._main]
        dev, test = (self._read(corpora, scored, recipe.columns) for corpora in (recipe.dev, recipe.test))
        lexicon = self._read(recipe.lexicon, couples, None)
        self._links = Translations([train, extra, dev, test])
        draw = Draw(train, self.pivot, recipe.seed)

        held_out = self._hold_out(train, scored, dev, test, draw)
        dev = self._without(dev, self._links.spread(test), "dev pairs", "test")
        taken = self._links.spread(test, dev)
        train = self._without(train, taken, "training pairs", "dev or test", held_out)
        extra = self._without(extra, taken, "public pairs", "dev or test")
        lexicon = self._without(lexicon, taken, "lexicon entries", "dev or test")
        texts = self._monolingual({side for couple in couples for side in couple}, taken)

        pairs = []
        for one in couples:
            data = TrainingData(*one, monolingual=(texts.get(one[0], []), texts.get(one[1], [])))
            data.train, data.lexicon = train.get(one, joined()), lexicon.get(one, joined())
            if not (data.train or extra.get(one)):
                raise InputError(f"no {data.name} pair is left once the dev and test sentences are set aside")
            if one in dev and one in test:
                if not dev[one]:
                    raise InputError(
                        f"no {data.name} dev pair is left beside the test set; give another --dev"
                    )
                data.dev, data.test = draw.first(one, dev[one], recipe.dev_pairs), test[one]
            pairs.append(data)
        return Bitexts(pairs, self.notes), extra

    def _hold_out(
        self,
        train: ByCouple,
        scored: Sequence[Couple],
        dev: dict[Couple, Pairs],
        test: dict[Couple, Pairs],
        draw: Draw,
    ) -> int:
        """Add to `dev` and `test` the couples that they lack. Gives the number of pairs taken."""
        counts: dict[Couple, int] = {}
        total = 0
        for name, held in (("test", test), ("dev", dev)):
            if not (lacking := [one for one in scored if one in train and one not in held]):
                continue
            left = self._links.without(train, self._links.spread(test, dev))
            for one in lacking:
                count = min(counts.setdefault(one, self.recipe.held_out_count(left[one])), len(left[one]))
                if len(train) == 1:  # as the methods for one pair do, so that their runs can be compared
                    held[one] = hold_out(left[one], count, self.recipe.seed)[1]
                else:
                    held[one] = draw.first(one, left[one], count)
                total += count
            sizes = ", ".join(f"{len(held[a, b]):,} {a}-{b}" for a, b in lacking)
            self.notes.append(f"Held out of the training pairs for {name}: {sizes}.")
        return total

    def _training(self, corpora: Sequence[Corpus], columns: str | list[str] | None) -> dict[Couple, Pairs]:
        found: dict[Couple, Pairs] = {}
        for corpus in corpora:
            held = self._languages_of(corpus, columns)
            wanted = list(combinations(held, 2))
            main = [one for one in wanted if self.pivot in one or self.pivot not in held]
            self._main.update(main)
            is_all = "all" in (self.recipe.pairs, self.recipe.scored_pairs)
            self._add(found, corpus, wanted if is_all else main, columns)
        return found

    def _read(
        self, corpora: Sequence[Corpus], couples: Sequence[Couple], columns: str | list[str] | None
    ) -> dict[Couple, Pairs]:
        found: dict[Couple, Pairs] = {}
        for corpus in corpora:
            held = set(self._languages_of(corpus, columns))
            self._add(found, corpus, [one for one in couples if held.issuperset(one)], columns)
        return found

    def _add(
        self,
        found: dict[Couple, Pairs],
        corpus: Corpus,
        couples: list[Couple],
        columns: str | list[str] | None,
    ) -> None:
        if not couples:
            raise InputError(f"{corpus} has none of the language pairs that are trained")
        errors = []
        for couple in couples:
            where = f"{corpus}, {couple[0]}-{couple[1]}" if len(self.languages) > 2 else str(corpus)
            try:
                pairs = corpus.pairs(*couple, columns)
            except InputError as error:
                # Only asking tells which languages a named set has.
                errors.append(error)
                if not parse_name(corpus.path) or len(errors) == len(couples):
                    raise errors[0] from None
                self.notes.append(f"{where} was not read: {error}.")
                continue
            note_left_out(self.notes, where, pairs.left_out)
            found[couple] = joined(found.get(couple, joined()), pairs)

    def _languages_of(self, corpus: Corpus, columns: str | list[str] | None) -> list[Language]:
        if len(self.languages) == 2:
            return self.languages
        if isinstance(corpus.columns, dict):
            held = set(map(resolve_language, corpus.columns))
        elif corpus.columns or columns:
            raise InputError(
                f"with more than two languages, give the columns of {corpus} as {{L: HEADER, ...}}"
            )
        else:
            held = held_languages(corpus.path, self.languages)
        if len(found := [language for language in self.languages if language in held]) < 2:
            names = ", ".join(language.code for language in self.languages)
            advice = "name its files or columns by language"
            raise InputError(
                f"{corpus} has {'only ' + found[0].name if found else 'none'} of {names}; {advice}"
            )
        return found

    def _check_languages(self, couples: Sequence[Couple]) -> None:
        lacking = [one for one in self.languages if not any(one in couple for couple in couples)]
        if asked := [language.name for language in lacking if language in self._asked]:
            raise InputError(f"no training corpus has {' or '.join(asked)}")
        if lacking:
            self.notes.append(f"No training corpus has {', '.join(language.name for language in lacking)}.")

    def _without(
        self, corpus: ByCouple, taken: set[str], what: str, where: str, held_out: int = 0
    ) -> dict[Couple, Pairs]:
        kept = self._links.without(corpus, taken)
        if (removed := sum(len(corpus[one]) - len(kept[one]) for one in corpus) - held_out) > 0:
            self.notes.append(f"Removed {removed:,} {what} that have a sentence of {where}, in any language.")
        return kept

    def _monolingual(self, languages: set[Language], taken: set[str]) -> dict[Language, list[str]]:
        texts: dict[Language, list[str]] = {}
        for name, corpora in self.recipe.monolingual.items():
            if (language := resolve_language(name)) not in languages:
                raise InputError(f"there is monolingual text in {language.name}, but no training pair")
            for corpus in corpora:
                kept = sentences_outside(corpus.texts(language), taken)
                note_left_out(self.notes, str(corpus), kept.left_out)
                texts.setdefault(language, []).extend(kept.texts)
        return texts
