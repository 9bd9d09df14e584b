"""The best translator that a low-resource language's data allows."""

from importlib import import_module
from typing import Any

# Each name loads on first use, so that importing lrmt costs nothing.
_API = {
    "InputError": "lrmt.errors",
    "RunError": "lrmt.errors",
    "analyze_lexicon": "lrmt.workbench.lexicon",
    "corpus_statistics": "lrmt.workbench.statistics",
    "filter_corpus": "lrmt.workbench.filtering",
    "sample_corpus": "lrmt.workbench.sampling",
    "synthesize_corpus": "lrmt.workbench.synthesis",
    "write_induced_lexicon": "lrmt.workbench.lexicon",
    "write_statistics_page": "lrmt.workbench.statistics_page",
    "compare_cells": "lrmt.report.compare",
    "compare_runs": "lrmt.report.compare",
    "convert_corpus": "lrmt.corpus.convert",
    "fetch_corpus": "lrmt.corpus.catalog",
    "read_pairs": "lrmt.corpus.read",
    "read_texts": "lrmt.corpus.read",
    "resolve_language": "lrmt.languages",
    "write_corpus": "lrmt.corpus.write",
    "create_review": "lrmt.review.projects",
    "export_review": "lrmt.review.export",
    "import_review_workbook": "lrmt.review.importing",
    "organiser_link": "lrmt.review.server",
    "report_review": "lrmt.review.report",
    "serve_review": "lrmt.review.server",
    "load_translator": "lrmt.translators.winner",
    "report_run": "lrmt.report.finish",
    "plan_sweep": "lrmt.sweep.plan",
    "run_auto": "lrmt.auto.run",
    "run_sweep": "lrmt.sweep.run",
    "score_files": "lrmt.metrics.score",
    "score_translations": "lrmt.metrics.score",
    "serve": "lrmt.serving.server",
    "train": "lrmt.training.run",
    "translate_nbest": "lrmt.translators.kinds.phrase",
}
__all__ = list(_API)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'lrmt' has no attribute {name!r}")
    return getattr(import_module(_API[name]), name)
