"""Scoring translations that came from anywhere."""

import logging
import os
import unicodedata
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.metrics import overlap
from lrmt.metrics.comet import CometScorer, Triple, comet_signature, find_checkpoint
from lrmt.metrics.comet_languages import outside_encoder
from lrmt.metrics.outputs import are_copies, are_empty
from lrmt.metrics.significance import mean_estimate, overlap_estimates

Location = str | os.PathLike[str]
COMET_BATCH = 4096

log = logging.getLogger(__name__)


def score_translations(
    hypotheses: Sequence[str],
    references: Sequence[str],
    target: Language | str,
    sources: Sequence[str] | None = None,
    source: Language | str | None = None,
    comet: bool | str = False,
) -> dict[str, Any]:
    """chrF++ and BLEU from 0 to 100, with 95% intervals and signatures; docs/scoring.md lists the keys.

    `sources` add the copy rate. COMET needs them too; `comet` is True for COMET-22, or names a checkpoint.
    """
    _check_aligned(("the references", references), ("the hypotheses", hypotheses), ("the sources", sources))
    if comet and sources is None:
        raise InputError("COMET needs the source sentences too (--src)")
    codes = [resolve_language(language).code for language in (source, target) if language]
    _warn_of_mixed_forms(hypotheses, references)
    tokenizer = overlap.tokenizer_for(resolve_language(target))
    statistics = overlap.sentence_statistics(hypotheses, references, tokenizer)
    estimates = overlap_estimates(statistics, *overlap.corpus_scores(statistics))
    details: dict[str, Any] = {
        **overlap.signatures(tokenizer),
        "sentences": len(references),
        "empty": int(are_empty(hypotheses).sum()),
        "empty_references": int(are_empty(references).sum()),
        "length_ratio": overlap.length_ratio(statistics),
    }
    if sources is not None:
        copied = int(are_copies(hypotheses, sources).sum())
        details |= {"copied": copied, "copy_rate": 100 * copied / len(references)}
        if comet:
            triples = list(zip(sources, hypotheses, references, strict=True))
            scores, details["comet_signature"] = _comet(triples, None if comet is True else comet)
            estimates["comet"] = mean_estimate(scores)
            details["comet_outside_encoder"] = outside_encoder(*codes)
    values = {metric: estimate.value for metric, estimate in estimates.items()}
    intervals = {f"{metric}_interval": list(estimate.interval) for metric, estimate in estimates.items()}
    return values | intervals | details


def score_files(
    hypotheses: Location,
    references: Location,
    target: Language | str,
    sources: Location | None = None,
    source: Language | str | None = None,
    comet: bool | str = False,
) -> dict[str, Any]:
    """`score_translations` of text files with one sentence a line."""
    from lrmt.corpus.lines import read_lines

    written, expected = read_lines(hypotheses), read_lines(references)
    given = None if sources is None else read_lines(sources)
    _check_aligned((str(references), expected), (str(hypotheses), written), (str(sources), given))
    return score_translations(written, expected, target, given, source, comet)


def describe_scores(scores: dict[str, Any]) -> str:
    """The result of `score_translations`, for the terminal."""
    lines = []
    for metric, name in (("chrf++", "chrF++"), ("bleu", "BLEU"), ("comet", "COMET")):
        if metric in scores:
            low, high = scores[f"{metric}_interval"]
            signature = scores[f"{metric}_signature"]
            lines.append(f"{name:<6} {scores[metric]:6.2f}  [{low:.2f}, {high:.2f}]  {signature}")
    counts = [f"Sentences: {scores['sentences']:,}", f"empty outputs: {scores['empty']:,}"]
    if scores["empty_references"]:
        counts.append(f"empty references: {scores['empty_references']:,}")
    if "copied" in scores:
        counts.append(f"copies of the source: {scores['copied']:,} ({scores['copy_rate']:.0f}%)")
    lines.append("; ".join([*counts, f"length ratio: {scores['length_ratio']:.2f}"]))
    if outside := scores.get("comet_outside_encoder"):
        names = ", ".join(resolve_language(code).name for code in outside)
        lines.append(f"COMET is unreliable here. Outside its encoder's languages: {names}")
    return "\n".join(lines)


def _check_aligned(references: tuple[str, Sequence[str]], *others: tuple[str, Sequence[str] | None]) -> None:
    """sacrebleu would score the shorter of two lists and say nothing."""
    name, expected = references
    for label, lines in (references, *others):
        if isinstance(lines, str):
            raise InputError(f"{label} must be a list of sentences, not one string")
        if lines is not None and len(lines) != len(expected):
            longer = max(lines, expected, key=len)
            # A blank last line may be an empty translation, so it is not ours to drop.
            cause = "" if longer[-1].strip() else " (the longer one ends in a blank line)"
            counts = f"{len(lines):,} in {label}, {len(expected):,} in {name}"
            raise InputError(f"the lines do not match: {counts}{cause}")
    if are_empty(expected).all():
        raise InputError(f"there is nothing to score against: no text in {name}")


def _warn_of_mixed_forms(hypotheses: Sequence[str], references: Sequence[str]) -> None:
    """Normalising would part the scores from their signatures, so the choice is the user's."""
    sides = {"hypotheses": hypotheses, "references": references}
    odd = [side for side, lines in sides.items() if not unicodedata.is_normalized("NFC", "\n".join(lines))]
    if len(odd) == 1:
        log.warning("Only the %s are not in Unicode NFC, so letters that look alike may not match.", *odd)


def _comet(triples: list[Triple], name: str | None) -> tuple[np.ndarray, str]:
    checkpoint = find_checkpoint(name)
    distinct = list(dict.fromkeys(triples))
    scores: dict[Triple, float] = {}
    with closing(CometScorer(checkpoint)) as scorer:
        for start in range(0, len(distinct), COMET_BATCH):
            batch = distinct[start : start + COMET_BATCH]
            scores.update(zip(batch, scorer.score(batch), strict=True))
    return np.array([scores[triple] for triple in triples]), comet_signature(checkpoint)
