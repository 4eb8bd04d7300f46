"""CI's share of the simulation. Add the seed of any failure to `SEEDS`."""

import re
import sys
from pathlib import Path

import pytest

from tests.simulation.__main__ import empty_ledger, main
from tests.simulation.world import simulate
from tollbook.core import price

SEEDS = (1, 2, 3, 4)

# A run that never came to one of these would prove less than it seems to.
EXPECTED_EVENTS = {
    *("admit Admission", "admit Wait", "admit Refusal", "settle", "renew", "sweep"),
    *("authorise GRANT", "authorise REFUSE NO_HEADROOM", "authorise REFUSE DUPLICATE_ACTION"),
    *("report CONTINUE", "report CURRENT", "report SETTLED", "report STOP LAPSED"),
    *("top-up", "change", "publish", "crash", "cut before commit", "cut after commit", "a command fails"),
}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_ledger_does_what_the_model_predicts(database, seed):
    world = simulate(database, seed, 2500 if database.shared else 5000)
    assert EXPECTED_EVENTS - set(world.seen) == set()


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_seed_tells_the_same_story_twice(request, store):
    stories = []
    for _ in range(2):
        with empty_ledger(request.getfixturevalue("cluster") if store == "postgres" else None) as database:
            world = simulate(database, 5, 500)
            stories.append((world.seen, world.books.records))
    assert stories[0] == stories[1]


def test_a_failure_prints_the_command_that_replays_it(monkeypatch):
    def fail(*arguments):
        monkeypatch.setattr(sys, "argv", ["simulation", *arguments])
        with pytest.raises(SystemExit) as caught:
            main()
        return str(caught.value).splitlines()[-2:]

    monkeypatch.setattr(price, "round_charge", lambda amount: amount / 2)
    complaint, replay = fail("--seed", "1", "--operations", "20000")
    assert replay == "Replay: python -m tests.simulation --seed 1 --operations 5000"
    assert fail(*replay.split()[4:]) == [complaint, replay]


def test_the_model_imports_nothing_from_the_product():
    sources = [path.read_text() for path in Path(__file__).with_name("model").glob("*.py")]
    imported = set(re.findall(r"^\s*(?:from|import) (\S+)", "\n".join(sources), re.MULTILINE))
    outside = {name for name in imported if name not in sys.stdlib_module_names}
    assert {name.rpartition(".")[0] for name in outside} == {"tests.simulation.model"}
