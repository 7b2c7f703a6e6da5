"""Metrics that are read at each scrape, from values that the caller holds."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from prometheus_client import Metric

Values = Mapping[Any, float | None] | float | None  # By the value of one label, or a tuple of several.


def gauge(name: str, documentation: str, values: Values, *labels: str, kind: str = "gauge") -> Metric:
    """A value of None is left out, as an unset gauge would read as 0."""
    family = Metric(f"rag_{name}", documentation, kind)
    sample = f"{family.name}_total" if kind == "counter" else family.name
    for key, value in (values if isinstance(values, Mapping) else {(): values}).items():
        if value is not None:
            given = key if isinstance(key, tuple) else (key,)
            family.add_sample(
                sample, {name: each or "" for name, each in zip(labels, given, strict=True)}, value
            )
    return family


counter = partial(gauge, kind="counter")
