"""Fuzzes the request parser against `oracle`. With atheris installed, from the repository's root:

    PYTHONPATH=src python -m tests.pulse.fuzz_parser -max_total_time=600

The parser's inner loops are native code that atheris cannot see, so the oracle's branches steer the search.
Add any input that fails to `AWKWARD` in test_parsing.py.
"""

import random
import re
import sys

import atheris

with atheris.instrument_imports(include=["tollbook", "tests"]):
    from tests.pulse import oracle, samples

SEEDS = [samples.body(samples.FULL_AUTHORISE), samples.body(samples.FULL_REPORT)]
TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|[\w.+-]+')
SPARE_TOKENS = [*TOKEN.findall(b" ".join(SEEDS)), b"null", b"true", b"1", b"1.0", b"[]", b"{}", b'"\\ud800"']


def mutate(data, max_size, seed):
    """Mostly change one token of a request, since blind changes rarely get past the JSON reader."""
    rng = random.Random(seed)
    if rng.random() < 0.3 or not TOKEN.search(data):
        data = rng.choice(SEEDS)
    if rng.random() < 0.2:
        return atheris.Mutate(data, max_size)
    token = rng.choice(list(TOKEN.finditer(data)))
    if rng.random() < 0.3:
        changed = rng.choice(SPARE_TOKENS)
    else:
        inside = token[0].strip(b'"') or b"0"
        changed = b'"' + atheris.Mutate(inside, len(inside) + rng.choice((0, 2, 1100))) + b'"'
    return (data[: token.start()] + changed + data[token.end() :])[:max_size]


if __name__ == "__main__":
    atheris.Setup(sys.argv, oracle.check, custom_mutator=mutate)
    atheris.Fuzz()
