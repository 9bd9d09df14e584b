"""The workbench's results as tables for people."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from lrmt.report.tables import Column, Table

if TYPE_CHECKING:
    from lrmt.workbench.filtering import FilterResult
    from lrmt.workbench.lexicon import LexiconReport
    from lrmt.workbench.sampling import SampleResult
    from lrmt.workbench.statistics import CorpusStatistics
    from lrmt.workbench.synthesis import SynthesisResult

_COUNT, _PERCENT = "{:,}", "{:.1f}%"


def filter_table(result: "FilterResult") -> Table:
    counts = {"kept": result.kept} | result.rejected
    total = sum(counts.values())
    rows = [{"outcome": name, "rows": count, "share": 100 * count / total} for name, count in counts.items()]
    columns = [
        Column.text("Outcome", "outcome"),
        Column.number("Rows", "rows", _COUNT),
        Column.number("Share", "share", _PERCENT),
    ]
    return Table("filter", "Filtering", columns, rows)


def coverage_table(result: "SampleResult") -> Table:
    columns = [Column.text("Sample", "method"), *_counts("sentences", "tokens", "vocabulary")]
    columns += [
        Column.number("Of all distinct words", "vocabulary_share", _PERCENT),
        Column.number("Of all running words", "text_share", _PERCENT),
    ]
    return Table("coverage", "Coverage", columns, [asdict(row) for row in result.coverage])


def statistics_table(result: "CorpusStatistics") -> Table:
    columns = [Column.text("Language", "label"), *_counts("sentences", "words", "vocabulary")]
    columns += [
        Column.number("Words a sentence", "words_per_sentence", "{:.3f}"),
        Column.number("mean", "flesch_kincaid_mean", group="Flesch-Kincaid"),
        Column.number("median", "flesch_kincaid_median", group="Flesch-Kincaid"),
        Column.number("Entropy", "entropy", "{:.3f}"),
    ]
    caption = (
        "Each row of a corpus counts as a sentence. Vocabulary is distinct words in lower case. "
        "Flesch-Kincaid grades take each run of vowels for a syllable; the formula was fitted to English, so "
        "compare them only with each other. Entropy is that of the distribution of words, in bits."
    )
    return Table("statistics", "Languages", columns, [asdict(row) for row in result.languages], caption)


def synthesis_table(result: "SynthesisResult") -> Table:
    columns = [Column.text("Into", "language"), *_counts("translated", "reused", "cut_short", "failed")]
    columns += _counts("prompt_tokens", "cached_tokens", "output_tokens")
    return Table("synthesis", "Synthetic pairs", columns, [asdict(row) for row in result.languages])


def lexicon_tables(report: "LexiconReport", top: int) -> list[Table]:
    counts = {
        "Entries": report.entries,
        f"Distinct {report.source} words": report.source_words,
        f"Distinct {report.target} words": report.target_words,
        "Entries that are the same in both": report.identical,
        "Entries with a similar spelling": report.similar,
        f"{report.target} words with several meanings": len(report.polysemous),
        "Homonyms across the two": len(report.homonyms),
    }
    measures = [{"measure": name, "value": f"{count:,}"} for name, count in counts.items()]
    measures += [
        {"measure": f"Mean {name.replace('_', ' ')} similarity", "value": f"{value:.3f}"}
        for name, value in (report.similarity or {}).items()
    ]
    word = Column.text(report.target, "word")
    meanings = Column(report.source, lambda row: ", ".join(row["meanings"]), False)
    similarities = [
        Column.number(name.capitalize(), name, "{:.3f}") for name in ("monolingual", "crosslingual")
    ]
    translations = Column(f"is in {report.target}", lambda row: ", ".join(row["translations"]), False)
    return [
        Table(
            "lexicon",
            "Lexicon",
            [Column.text("Measure", "measure"), Column("", lambda r: r["value"])],
            measures,
        ),
        Table(
            "polysemy",
            "Most meanings",
            [word, *(similarities if report.similarity else ()), meanings],
            [asdict(row) for row in report.polysemous[:top]],
        ),
        Table(
            "homonyms",
            "Homonyms",
            [
                Column.text(report.source, "word"),
                translations,
                Column(f"but as {report.target} means", meanings.show, False),
            ],
            [asdict(row) for row in report.homonyms[:top]],
        ),
    ]


def _counts(*keys: str) -> list[Column]:
    return [Column.number(key.replace("_", " ").capitalize(), key, _COUNT) for key in keys]
