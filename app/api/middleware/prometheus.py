"""Prometheus metrics, added up over the workers of one server."""

import os
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from app.modelling.prediction.predictor import Answer, Predictor
from app.services.worker_directory import DIRECTORY_VARIABLE, create_worker_directory

MAX_MODELS = 500
"""So many names, and so many versions in all, get labels of their own in one process."""
BUCKETS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30)


class PrometheusMetrics:
    def __init__(self) -> None:
        if directory := create_worker_directory():
            os.environ[DIRECTORY_VARIABLE] = str(directory)
        # The library decides how to keep its values as it is imported.
        from prometheus_client import CollectorRegistry, Counter, Histogram

        own = self._registry = CollectorRegistry()
        labels = ["method", "route", "status"]
        requests = Counter("leastwise_http_requests", "Requests answered.", labels, registry=own)
        seconds = Histogram(
            "leastwise_http_request_duration_seconds",
            "Time to answer a request.",
            labels[:2],
            registry=own,
            buckets=BUCKETS,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)

        def by_model(name: str, text: str, *more: str) -> Callable[..., Counter]:
            labels = ["model", "version", *more]
            return cache(Counter(f"leastwise_{name}", text, labels, registry=own).labels)

        self._predictions = by_model("predictions", "Rows that got a prediction.")
        self._refusals = by_model("refused_rows", "Rows that could not be used.")
        self._warnings = by_model("prediction_warnings", "Rows that earned a warning.", "code")
        self._versions: dict[tuple[str | None, int | None], tuple[str, str]] = {}
        self._names: set[str] = set()

    def predicted(self, predictor: Predictor, answer: Answer) -> None:
        labels, n_null = self._labels(predictor), 0
        if answer.flags:  # No row is null without one.
            for (code, *_), flagged in answer.flags.items():
                self._warnings(*labels, code).inc(flagged.count)
            if n_null := int(np.isnan(answer.values[0]).sum()):
                self.refused(predictor, n_null)
        self._predictions(*labels).inc(answer.values.shape[1] - n_null)

    def refused(self, predictor: Predictor, n_rows: int) -> None:
        self._refusals(*self._labels(predictor)).inc(n_rows)

    def _labels(self, predictor: Predictor) -> tuple[str, str]:
        key = predictor.name, predictor.version
        if found := self._versions.get(key):
            return found
        name = predictor.name or "(unnamed)"
        if len(self._names) < MAX_MODELS:
            self._names.add(name)
        if len(self._versions) >= MAX_MODELS:
            return name if name in self._names else "(other)", "(other)"
        return self._versions.setdefault(key, (name, str(predictor.version or "")))

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._seconds(method, route).observe(seconds)

    def text(self, jobs: Mapping[str, int]) -> bytes:
        """`jobs` is counted in the database, so it covers every replica."""
        from prometheus_client import CollectorRegistry, generate_latest, multiprocess
        from prometheus_client.core import GaugeMetricFamily

        gauge = GaugeMetricFamily("leastwise_jobs", "Unfinished jobs.", labels=["status"])
        for status, count in jobs.items():
            gauge.add_metric([status], count)

        class Jobs:
            def collect(self) -> list[GaugeMetricFamily]:
                return [gauge]

        registry = self._registry
        if DIRECTORY_VARIABLE in os.environ:
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry) + generate_latest(Jobs())
