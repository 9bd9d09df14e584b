"""The server's metrics, under the same names at /metrics and among a Ray cluster's own."""

from collections import Counter
from typing import Any

import prometheus_client
import ray
from ray.util import metrics as ray_metrics

from lrmt.serving.batcher import Answer

COUNTERS = {
    "requests": ("Requests, by HTTP status.", "route", "status"),
    "lines": ("Translated lines, by how they ended.", "direction", "finish"),
    "tokens": ("Prompt tokens, those of them cached, and output tokens.", "direction", "kind"),
}
HISTOGRAMS: dict[str, tuple[str, list[float]]] = {
    "seconds": ("Time in the model, queueing included.", [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300]),
    "batch_size": ("Lines in a batch.", [1, 2, 4, 8, 16, 32, 64, 128, 256]),
}


class Metrics:
    def __init__(self) -> None:
        self._registry = prometheus_client.CollectorRegistry()
        self._own: dict[str, Any] = {}
        self._rays: dict[str, Any] = {}
        place: dict[str, Any] = {"namespace": "ray_lrmt_serve", "registry": self._registry}
        for name, (description, *tags) in COUNTERS.items():
            self._own[name] = prometheus_client.Counter(name, description, tags, **place)
            if ray.is_initialized():
                self._rays[name] = ray_metrics.Counter(f"lrmt_serve_{name}", description, tuple(tags))
        for name, (description, bounds) in HISTOGRAMS.items():
            self._own[name] = prometheus_client.Histogram(
                name, description, ["direction"], buckets=bounds, **place
            )
            if ray.is_initialized():
                self._rays[name] = ray_metrics.Histogram(
                    f"lrmt_serve_{name}", description, bounds, ("direction",)
                )

    def record(self, name: str, value: float, **tags: str) -> None:
        method = "inc" if name in COUNTERS else "observe"
        getattr(self._own[name].labels(**tags), method)(value)
        if value > 0 and self._rays:
            getattr(self._rays[name], method)(value, tags)

    def answered(self, direction: str, answer: Answer, seconds: float) -> None:
        self.record("seconds", seconds, direction=direction)
        for size in answer.batch_sizes:
            self.record("batch_size", size, direction=direction)
        for finish, count in Counter(one.finish_reason for one in answer.translations).items():
            self.record("lines", count, direction=direction, finish=finish)
        for kind in ("prompt", "cached", "output"):
            if tokens := sum(getattr(one, f"{kind}_tokens") for one in answer.translations):
                self.record("tokens", tokens, direction=direction, kind=kind)

    def text(self) -> bytes:
        return prometheus_client.generate_latest(self._registry)
