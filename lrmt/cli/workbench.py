"""The commands of `lrmt corpus` that clean, sample, extend and describe a corpus."""

import json
import os
from dataclasses import asdict
from typing import Any

import click

from lrmt.cli.options import F
from lrmt.errors import RunError

_JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_OVERWRITE = click.option("--overwrite", is_flag=True, help="Replace files that exist.")
_COLUMNS = click.option(
    "--columns", metavar="NAMES", help="Only where the headers do not name the languages."
)
_SOURCE = click.option("--source", metavar="L", help="With --target: the languages of pairs.")
_TARGET = click.option("--target", metavar="L", help="See --source.")


def _corpus_in_and_out(command: F) -> F:
    corpus = click.argument("corpus")
    language = click.option("--language", metavar="L", help="The language of monolingual text.")
    out = click.option("--out", metavar="FILE", required=True, help="Its ending says the format.")
    return corpus(language(_SOURCE(_TARGET(_COLUMNS(out(_OVERWRITE(_JSON(command))))))))


def _pair(source: str | None, target: str | None, language: Any = None) -> tuple[str, str] | None:
    if bool(source) != bool(target) or (source and language):
        raise click.UsageError(
            "give --language for monolingual text, or both --source and --target for pairs"
        )
    return (source, target) if source and target else None


def _show(result: Any, as_json: bool, *tables: Any) -> None:
    shown = "\n\n".join(table.text() for table in tables if table.rows)
    click.echo(json.dumps(asdict(result), ensure_ascii=False) if as_json else shown)


@click.command("filter")
@_corpus_in_and_out
@click.argument("rules", nargs=-1, metavar="[RULE=VALUE]...")
@click.option(
    "--rejected", metavar="FILE", help="Rejected rows and their reasons. Default: OUT.rejected.tsv."
)
@click.option("--test", "tests", metavar="CORPUS", multiple=True, help="Reject its sentences. Repeatable.")
@click.option("--test-columns", metavar="NAMES", help="--columns for the test sets.")
@click.option(
    "--langid", metavar="L=CORPUS", multiple=True, help="Text to learn a language from. Repeatable."
)
@click.option("--ray/--no-ray", "use_ray", default=None, help="Default: Ray for a large corpus.")
def filter_command(
    language: str | None,
    source: str | None,
    target: str | None,
    rules: tuple[str, ...],
    langid: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Keep clean, distinct sentences or pairs; write the rest apart, with reasons.

    Rules: split, min_words, max_words, max_foreign, max_digits, max_punctuation, max_capitals, boundaries,
    max_length_ratio, min_copied_words, near_duplicate_similarity, and skip=[REASON,...].
    """
    from lrmt.config import read_recipe
    from lrmt.workbench.filtering import filter_corpus
    from lrmt.workbench.tables import filter_table

    samples = dict(sample.partition("=")[::2] for sample in langid)
    if not all(samples.values()) or len(samples) < len(langid):
        raise click.UsageError("--langid takes L=CORPUS, such as ind=news.txt, once for each language")
    languages = _pair(source, target, language) or language
    result = filter_corpus(
        languages=languages, rules=read_recipe({}, rules), language_samples=samples, **options
    )
    _show(result, as_json, filter_table(result))
    click.echo(f"The rejected rows are in {result.rejected_file}", err=True)


@click.command()
@_corpus_in_and_out
@click.option("--tokens", default=500_000, show_default=True, help="The budget.")
@click.option("--tokenizer", metavar="MODEL", help="Count this model's tokens. Default: words.")
@click.option("--min-words", default=5, show_default=True, help="Pass over shorter sentences.")
@click.option("--min-word-length", default=3.0, show_default=True, help="And those with shorter words.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Of the random sample shown for comparison.")
def sample(
    language: str | None, source: str | None, target: str | None, as_json: bool, **options: Any
) -> None:
    """Choose the sentences that cover the most vocabulary within a token budget."""
    from lrmt.workbench.sampling import sample_corpus
    from lrmt.workbench.tables import coverage_table

    result = sample_corpus(languages=_pair(source, target, language) or language, **options)
    _show(result, as_json, coverage_table(result))
    click.echo(
        f"Of {result.sentences:,} sentences, {result.ineligible:,} had too few or too short words, and "
        f"{result.contained:,} held a chosen sentence or lay within one",
        err=True,
    )


@click.command()
@click.argument("corpus")
@click.option("--language", metavar="L", required=True, help="The language of CORPUS.")
@click.option("--into", metavar="L", multiple=True, required=True, help="A reference language. Repeatable.")
@click.option("--out", metavar="FILE", required=True, help="A table, such as synthetic/jav.parquet.")
@click.option("--translator", metavar="RUN|FILE", help="A run folder, or a spec in YAML or JSON.")
@click.option("--model", "name", metavar="NAME", help="Or a chat model, prompted with no examples.")
@click.option("--engine", type=click.Choice(["auto", "vllm", "shared-prefix", "openai"]))
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server. It is sent OPENAI_API_KEY.")
@click.option("--reasoning-effort", metavar="E", help="For an API, such as minimal.")
@click.option("--concurrency", type=int, help="For an API: requests in flight. Default: 8.")
@click.option("--max-tokens", type=int, help="Of one output. Default: 512; 4096 with --reasoning-effort.")
@click.option("--temperature", type=float, help="Default: greedy, or an API's own.")
@click.option("--replicas", type=click.IntRange(1), help="Translate on this many Ray actors.")
@click.option("--gpus-per-replica", type=click.IntRange(0), help="Default: 1, if Ray has any.")
@click.option("--batch-size", default=128, type=click.IntRange(1), help="Texts between two saves.")
@_COLUMNS
@_OVERWRITE
@_JSON
def synthesize(translator: str | None, base_url: str | None, as_json: bool, **options: Any) -> None:
    """Translate monolingual text into reference languages. The same command resumes."""
    from lrmt.translators.kinds.prompted import zero_shot
    from lrmt.workbench.synthesis import synthesize_corpus
    from lrmt.workbench.tables import synthesis_table

    model, decoding = (
        {key: value for key in keys if (value := options.pop(key)) is not None}
        for keys in (("name", "engine", "reasoning_effort", "concurrency"), ("max_tokens", "temperature"))
    )
    if (model or decoding) if translator else "name" not in model:
        raise click.UsageError("give either --translator, or --model with its settings")
    if base_url:
        os.environ["OPENAI_BASE_URL"] = base_url
    if base_url or "reasoning_effort" in model:
        if model.setdefault("engine", "openai") != "openai":
            raise click.UsageError("--base-url and --reasoning-effort go with --engine openai")
        decoding.setdefault("max_tokens", 4096 if "reasoning_effort" in model else 512)  # thoughts count too
    decoding.setdefault("temperature", None)
    result = synthesize_corpus(translator=translator or zero_shot(decoding, **model), **options)
    _show(result, as_json, synthesis_table(result))
    if cut_short := sum(row.cut_short for row in result.languages):
        click.echo(f"{cut_short:,} translations reached the limit of tokens and were left empty", err=True)
    if result.first_error:
        again = "; the same command tries again" if any(row.retryable for row in result.languages) else ""
        raise RunError(
            f"some translations failed and were left empty{again}. One error: {result.first_error}"
        )
    if not all(row.translated for row in result.languages):
        raise RunError("a language has no whole translation; the provenance column holds the raw outputs")


@click.command()
@click.argument("corpora", nargs=-1, required=True, metavar="CORPUS...")
@click.option("--language", "languages", metavar="L", multiple=True, help="Repeatable. Default: all.")
@_SOURCE
@_TARGET
@_COLUMNS
@click.option("--html", metavar="FILE", help="Also write a page, with the heat map of entropy differences.")
@_OVERWRITE
@_JSON
def stats(
    source: str | None, target: str | None, html: str | None, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Sentence length, vocabulary, readability and entropy of each language."""
    from lrmt.corpus.write import check_destination
    from lrmt.workbench.statistics import corpus_statistics
    from lrmt.workbench.tables import statistics_table

    if html:
        check_destination(html, overwrite)
    result = corpus_statistics(pair=_pair(source, target), **options)
    _show(result, as_json, statistics_table(result))
    if html:
        from lrmt.workbench.statistics_page import write_statistics_page

        write_statistics_page(result, html, overwrite)


@click.command("lexicon")
@click.argument("lexicon", required=False)
@click.option("--source", metavar="L", required=True, help="The better-known language.")
@click.option("--target", metavar="L", required=True, help="The language to describe.")
@click.option("--pairs", metavar="CORPUS", help="Sentence pairs, for fastText or to induce a lexicon from.")
@click.option("--out", metavar="FILE", help="With no LEXICON: where to write the induced one.")
@click.option("--min-count", default=2, type=click.IntRange(1), help="Links that an induced entry needs.")
@click.option("--top", default=10, type=click.IntRange(0), help="Examples to show; JSON has all.")
@_COLUMNS
@click.option("--pairs-columns", metavar="NAMES", help="--columns for --pairs.")
@_OVERWRITE
@_JSON
def lexicon_command(
    lexicon: str | None, source: str, target: str, pairs: str | None, out: str | None, **options: Any
) -> None:
    """Report a lexicon's overlap, polysemy and homonyms, or induce one from pairs."""
    from lrmt.workbench.lexicon import analyze_lexicon, write_induced_lexicon
    from lrmt.workbench.tables import lexicon_tables

    columns, pairs_columns = options["columns"], options["pairs_columns"]
    if lexicon and not out:
        report = analyze_lexicon(lexicon, source, target, pairs, columns=columns, pairs_columns=pairs_columns)
    elif pairs and out and not lexicon:
        settings = {name: options[name] for name in ("min_count", "overwrite")}
        write_induced_lexicon(pairs, out, source, target, columns=pairs_columns or columns, **settings)
        report = analyze_lexicon(out, source, target)
    else:
        raise click.UsageError("give a LEXICON to report on, or --pairs and --out to induce one")
    _show(report, options["as_json"], *lexicon_tables(report, options["top"]))


COMMANDS = [filter_command, sample, synthesize, stats, lexicon_command]
