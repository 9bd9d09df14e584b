"""Training and tuning the phrase-based systems of both directions."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from lrmt.config import Config
from lrmt.corpus.pairs import Pairs
from lrmt.statistical.alignment import Alignment, align
from lrmt.statistical.arrays import in_threads, ranges
from lrmt.statistical.bitext import can_align
from lrmt.statistical.context import ContextModel
from lrmt.statistical.decoder import Search
from lrmt.statistical.extraction import pair_placeholders
from lrmt.statistical.guesses import Guesser
from lrmt.statistical.language_model import kneser_ney
from lrmt.statistical.phrase import PhraseModel
from lrmt.statistical.phrase_table import PhraseTable
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.segments import System
from lrmt.statistical.support import Support
from lrmt.statistical.tuning import tune

log = logging.getLogger(__name__)

# Where tuning starts: about the mean of what it found on Batak, Balinese and Friulian dev sets.
WEIGHTS = {
    "forward": 1.0,
    "backward": 0.5,
    "lexical_forward": 0.4,
    "lexical_backward": 0.25,
    "rarity": -1.4,
    "long_rarity": -0.9,
    "unlinked_source": -0.9,
    "unlinked_target": 0.3,
    "likeness": 0.9,
    "punctuation_changed": -1.2,
    "deletion": -1.6,
    "in_lexicon": 1.0,
    "guess": -5.8,
    "guess_copy": 1.4,
    "copy_for_known": -0.4,
    "guess_likeness": 0.2,
    "by_spelling": 3.0,
    "spelling_score": 1.2,
    "by_analogy": 3.5,
    "analogy_score": 0.8,
    "by_neighbour": 1.3,
    "neighbour_score": 1.0,
    "phrases": 0.5,
    "words": 2.5,
    "characters": 1.1,
    "copies": 0.0,
    "new_words": 0.0,
    "names_changed": -2.0,
    "context": 0.7,
    "support": 0.7,
    "lm": 0.62,
    "class_lm": 0.2,
    "distortion": -0.18,
    "entering": 0.33,
    "leaving": 0.33,
}
MONOLINGUAL_SHARE = 0.4
"""Of the word model's starting weight."""
HALF_SUPPORT_WORDS = 50_000
"""IBM Model 1 helps where there is too little text for good links; at this size its start is halved."""
CLASS_ORDER = 5


class PhraseSettings(Config):
    search: Search = Search()
    lm_order: int = Field(4, ge=2, le=6)
    tuning_rounds: int = Field(4, ge=0, le=50)
    tuning_pairs: int = Field(1000, ge=1)
    """Of a larger dev set, this many are used, evenly spread."""


def train_phrase(text: Prepared, dev: Pairs, settings: PhraseSettings) -> list[System[PhraseModel]]:
    """The system from source to target, and the one back."""
    log.info(f"Aligning {len(text.bitext.source):,} pairs")
    alignment = pair_placeholders(_link_entries(align(text.bitext), text.lexicon_rows))
    log.info("Building phrase tables, language models and spelling models")
    systems = in_threads(partial(_train_direction, text, alignment, settings), (0, 1))
    if not settings.tuning_rounds:
        return systems
    dev = dev.take(np.linspace(0, len(dev) - 1, min(len(dev), settings.tuning_pairs)).astype(int).tolist())
    log.info(f"Tuning on {len(dev):,} dev pairs")
    both = list(zip(systems, (dev, dev.reversed()), strict=True))
    return in_threads(lambda one: _tuned(*one, settings.tuning_rounds), both)


def _link_entries(alignment: Alignment, lexicon_rows: int) -> Alignment:
    """Links all the words of each lexicon entry that has a single word on one side."""
    source, target = alignment.bitext.source, alignment.bitext.target
    is_forced = np.minimum(source.lengths, target.lengths) == 1
    is_forced[: len(source) - lexicon_rows] = False
    rows, kept = np.flatnonzero(is_forced), ~is_forced[source.rows[alignment.source]]
    sizes = (source.lengths * target.lengths)[rows]
    i, j = np.divmod(ranges(0 * sizes, sizes), np.repeat(target.lengths[rows], sizes))
    return Alignment(
        alignment.bitext,
        np.concatenate([alignment.source[kept], np.repeat(source.offsets[rows], sizes) + i]),
        np.concatenate([alignment.target[kept], np.repeat(target.offsets[rows], sizes) + j]),
        np.concatenate([alignment.strength[kept], np.ones(len(i), np.float32)]),
    )


def _train_direction(
    text: Prepared, alignment: Alignment, settings: PhraseSettings, side: int
) -> System[PhraseModel]:
    alignment = alignment.reversed() if side else alignment
    source, target, words = text.writings[side], text.writings[1 - side], alignment.bitext.target_words
    sentences, extra = text.sentences[1 - side], text.monolingual[1 - side]
    support = Support.train(alignment.bitext)  # first, while little else takes memory
    own, weights = words.encode(sentences), dict(WEIGHTS)
    weights["support"] *= HALF_SUPPORT_WORDS / (HALF_SUPPORT_WORDS + len(own.values))
    language_models = {
        "lm": kneser_ney(own, settings.lm_order),
        "class_lm": kneser_ney(own.holding(words.classes[own.values]), CLASS_ORDER),
    }
    if extra:  # a model of its own, so that tuning can tell how much text from another domain is worth
        language_models["monolingual_lm"] = kneser_ney(words.encode([*sentences, *extra]), settings.lm_order)
        weights["monolingual_lm"] = MONOLINGUAL_SHARE * weights["lm"]
        weights["lm"] -= weights["monolingual_lm"]
    model = PhraseModel(
        alignment.bitext.source_words,
        words,
        PhraseTable.train(alignment, text.lexicon_rows),
        language_models,
        ContextModel.train(alignment),
        support,
        Guesser.train(alignment, source.names),
        source.names,
        weights,
        settings.search,
    )
    return System(source, target, model)


def _tuned(system: System[PhraseModel], dev: Pairs, rounds: int) -> System[PhraseModel]:
    tokenised = zip(
        map(system.source.tokenize, dev.sources), map(system.target.keys, dev.targets), strict=True
    )
    usable = [pair for pair in tokenised if can_align(*pair)]
    if not usable:
        return system
    segments, references = zip(*usable, strict=True)
    return replace(
        system, model=replace(system.model, weights=tune(system.model, segments, references, rounds))
    )
