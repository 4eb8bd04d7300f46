"""Pulse with TLS and fsync, beside an empty handler on the same listener: `make bench-pulse`."""

import argparse
import sys
from statistics import median

from benchmarks.harness import cpu_seconds, isolate, peak_mb, running, wrk
from benchmarks.loads import ACCOUNTS, Served, prepare, pulse_script, serving
from tollbook.store.sqlite import Sqlite

EMPTY = 9099
# name: the prefix of its accounts, how many there are, and the Calls in each Report
CASES = {
    "accounts": ("a", ACCOUNTS, 1),
    "one-account": ("a", 1, 1),
    "one-group": ("g", ACCOUNTS, 1),
    "256-calls": ("a", ACCOUNTS, 256),
}


def remember(served: Served, count: int) -> None:
    """Copy one real ended Action under new random ids, spread over the accounts."""
    with serving(served):
        wrk(served.pulse_url, pulse_script(served.key, "a", 1, 1), 1, 1)
    database = Sqlite(served.home / "ledger.db")
    numbers = f"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count})"
    for table in ("actions", "ended_turns"):
        [sample] = database.rows(f"SELECT forget_at, state FROM {table} ORDER BY length(state) DESC LIMIT 1")
        database.rows(
            f"{numbers} INSERT INTO {table} SELECT 'default/a' || (i % {ACCOUNTS}), hex(randomblob(8)), ?, ? FROM n",
            *sample,
        )
    database.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--remembered", type=int, default=0, help="ended Actions to start with")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    served = prepare(isolate() / "tollbook", 9103)
    if options.remembered:
        remember(served, options.remembered)

    print(f"{'':14}{'operations/s':>14}{'empty':>8}{'share':>22}{'p50 ms':>8}{'p99 ms':>8}{'CPU µs':>8}")
    with running([sys.executable, "-m", "benchmarks.empty", EMPTY], EMPTY), serving(served):
        for case in options.cases:
            ours, empty, before = [], [], cpu_seconds(served.process)
            for _ in range(options.rounds):
                for loads, url in ((ours, served.pulse_url), (empty, f"https://127.0.0.1:{EMPTY}")):
                    loads.append(wrk(url, pulse_script(served.key, *CASES[case]), 64, options.seconds))
            cpu = (cpu_seconds(served.process) - before) / sum(load.requests for load in ours) * 1e6
            shares = [mine.per_second / bare.per_second for mine, bare in zip(ours, empty, strict=True)]
            rate, bare_rate = (median(load.per_second for load in loads) for loads in (ours, empty))
            share = f"{median(shares):.3f} ({min(shares):.3f}-{max(shares):.3f})"
            p50, p99 = median(load.p50_ms for load in ours), median(load.p99_ms for load in ours)
            print(
                f"{case:14}{rate:14.0f}{bare_rate:8.0f}{share:>22}{p50:8.1f}{p99:8.1f}{cpu:8.0f}", flush=True
            )
        print(f"Peak MB: {peak_mb(served.process)}")


if __name__ == "__main__":
    main()
