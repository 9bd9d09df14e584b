"""The best translator that a low-resource language's data allows."""

from importlib import import_module
from typing import Any

# Each name loads on first use, so that importing lrmt costs nothing.
_API = {
    "InputError": "lrmt.errors",
    "compare_cells": "lrmt.report.compare",
    "compare_runs": "lrmt.report.compare",
    "load_translator": "lrmt.translators.winner",
    "report_run": "lrmt.report.finish",
    "run_sweep": "lrmt.sweep.run",
    "score_files": "lrmt.metrics.score",
    "score_translations": "lrmt.metrics.score",
}
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'lrmt' has no attribute {name!r}")
    return getattr(import_module(_API[name]), name)
