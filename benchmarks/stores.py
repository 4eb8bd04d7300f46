"""One node on PostgreSQL beside one on SQLite, and the cost of one hot group: `make bench-stores`."""

import argparse
import json
import sys
from statistics import median

from benchmarks.harness import isolate, running, wrk
from benchmarks.loads import ACCOUNTS, UPSTREAM, Served, prepare, pulse_script, serving
from tests.support.postgres import Cluster

CALL = json.dumps({"model": "m", "max_tokens": 200, "messages": [{"role": "user", "content": "word " * 12}]})


def gateway(served: Served, prefix: str) -> tuple[str, str]:
    return (
        f"http://127.0.0.1:{served.port}/v1/chat/completions",
        f"""
        local n = 0
        request = function()
          n = (n + 1) % {ACCOUNTS}
          local headers = {{["Authorization"] = "Bearer {served.key}", ["X-Tollbook-Account"] = "{prefix}" .. n}}
          return wrk.format("POST", nil, headers, [==[{CALL}]==])
        end
        """,
    )


def pulse(served: Served, prefix: str) -> tuple[str, str]:
    return served.pulse_url, pulse_script(served.key, prefix, ACCOUNTS, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--connections", type=int, default=64)
    options = parser.parse_args()
    home = isolate()
    with (
        Cluster() as cluster,
        running([sys.executable, "-m", "benchmarks.upstream", UPSTREAM], UPSTREAM),
        serving(prepare(home / "sqlite", 9103)) as sqlite,
        serving(prepare(home / "postgres", 9105, cluster.url())) as postgres,
    ):
        print(
            f"{'':10}{'SQLite/s':>10}{'PostgreSQL/s':>14}{'of SQLite':>11}{'one group/s':>13}{'of PostgreSQL':>15}"
        )
        for load in (gateway, pulse):
            targets = [(sqlite, "a"), (postgres, "a"), (postgres, "g")]
            rounds = [
                [wrk(*load(*each), options.connections, options.seconds).per_second for each in targets]
                for _ in range(options.rounds)
            ]
            local, shared, grouped = (median(rates) for rates in zip(*rounds, strict=True))
            of_sqlite, of_postgres = (median(rates[n + 1] / rates[n] for rates in rounds) for n in (0, 1))
            print(
                f"{load.__name__:10}{local:10.0f}{shared:14.0f}{of_sqlite:11.2f}{grouped:13.0f}{of_postgres:15.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
