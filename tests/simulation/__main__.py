"""python -m tests.simulation --operations N [--seed S] [--postgres]"""

import argparse
import secrets
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.simulation.world import Failure, simulate
from tests.support.postgres import Cluster
from tollbook.store.opening import open_database

ON_ONE_LEDGER = 5000


@contextmanager
def empty_ledger(cluster):
    with (
        cluster.database() if cluster else tempfile.TemporaryDirectory() as place,
        closing(open_database(place if cluster else Path(place) / "ledger.db")) as database,
    ):
        yield database


def soak(cluster, first_seed, operations):
    started, done, seen = time.monotonic(), 0, Counter()
    for seed, before in enumerate(range(0, operations, ON_ONE_LEDGER), first_seed):
        with empty_ledger(cluster) as database:
            world = simulate(database, seed, min(ON_ONE_LEDGER, operations - before))
        done += world.operations
        seen += world.seen
    for event, times in sorted(seen.items()):
        print(f"{times:9} {event}")
    print(
        f"Seeds {first_seed} to {seed}: {done} operations in {time.monotonic() - started:.0f} s, all as predicted."
    )


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.simulation", description="Run the seeded simulator."
    )
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument(
        "--seed",
        type=int,
        default=secrets.randbelow(10**9),
        help=f"rises by one every {ON_ONE_LEDGER} operations",
    )
    parser.add_argument("--postgres", action="store_true", help="on a throwaway cluster, instead of SQLite")
    options = parser.parse_args()
    if options.operations < 1:
        parser.error("--operations must be at least 1")
    with ExitStack() as stack:
        try:
            soak(
                stack.enter_context(Cluster("fsync = off")) if options.postgres else None,
                options.seed,
                options.operations,
            )
        except Failure as failure:
            sys.exit(str(failure))


if __name__ == "__main__":
    main()
