"""Real provider exchanges. They belong to others, so they are read from beside the project."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "recordings"


def recordings():
    found = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
    cases = [pytest.param(each, id=name) for name, each in found.items()]
    return cases or [pytest.param(None, marks=pytest.mark.skip(reason="../shared/data/recordings is absent"))]


def counts(tokens):
    """Our disjoint buckets, in the terms of a recording's `expected`."""
    output = None if tokens["output"] is None else tokens["output"] + (tokens["reasoning"] or 0)
    return {
        "input_uncached": tokens["input"],
        "cache_read": tokens["cache_read"],
        "cache_write": tokens["cache_write"],
        "output_total": output,
        "reasoning": tokens["reasoning"],
    }


def expected_counts(recording):
    return {
        name: value for name, value in recording["expected"].items() if name not in ("model", "web_searches")
    }
