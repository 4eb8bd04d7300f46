import random
from collections import Counter

from tests.pulse.hostile import Bench


def test_no_damaged_request_raises_or_changes_state_without_a_200(tmp_path):
    bench, rng = Bench(tmp_path), random.Random(1)
    patches = [b"", b"9", b"999999999", b"0", b".5", b'"', b"\\u0000", b"\\ud800", b"true", b"x"]
    edits = (
        bytes([rng.randrange(5), rng.randrange(255), rng.randrange(3)]) + rng.choice(patches)
        for _ in range(5000)
    )
    assert set(Counter(map(bench.feed, edits))) == {200, 400, 403, 404}
