"""Tollbook's gateway beside hardcap, each syncing every write to disk: `make bench`."""

import argparse
import json
from contextlib import ExitStack
from statistics import median

from benchmarks.harness import ROOT, cpu_seconds, isolate, peak_mb, running, wrk
from benchmarks.stage import OURS, UPSTREAM, check_ledger, gateway, script

REDIS, HARDCAP = 9101, 9102
ACCOUNTS = 1000

# name: connections, whether it streams, bytes of prompt, whether calls are spread over many accounts
CASES = {
    "calls": (64, False, 60, False),
    "streams": (64, True, 60, False),
    f"calls, {ACCOUNTS} accounts": (64, False, 60, True),
    "calls, 100 KB prompts": (64, False, 100_000, False),
    "calls, one connection": (1, False, 60, False),
}


def hardcap_settings() -> str:
    budget = {"window_s": 86400, "output": 10**10}
    return json.dumps(
        {
            "listen": {"host": "127.0.0.1", "port": HARDCAP},
            "redis_url": f"redis://127.0.0.1:{REDIS}",
            "upstreams": {"u": {"base_url": f"http://127.0.0.1:{UPSTREAM}/v1", "api_key": "none"}},
            "routes": {"m": {"targets": [{"upstream": "u", "model": "m"}]}},
            "tenants": {f"a{n}": {"api_keys": [f"sk-a{n}"], "budget": budget} for n in range(ACCOUNTS)},
        }
    )


def chat_request(stream: bool, prompt_bytes: int) -> dict:
    request = {
        "model": "m",
        "max_tokens": 200,
        "messages": [{"role": "user", "content": "word " * (prompt_bytes // 5)}],
    }
    return request | {"stream": True, "stream_options": {"include_usage": True}} if stream else request


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    home = isolate()
    (home / "hardcap.yaml").write_text(hardcap_settings())
    durably = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
    hardcap = [ROOT / ".venv-peers/bin/hardcap", "serve", "-c", home / "hardcap.yaml"]
    with ExitStack() as stack:
        ours, key = stack.enter_context(gateway(home))
        stack.enter_context(running(["redis-server", "--port", REDIS, "--dir", home, *durably], REDIS))
        gateways = {
            "tollbook": (OURS, ours),
            "hardcap": (HARDCAP, stack.enter_context(running(hardcap, HARDCAP))),
        }
        callers = {
            "tollbook": [
                {"Authorization": f"Bearer {key}", "X-Tollbook-Account": f"a{n}"} for n in range(ACCOUNTS)
            ],
            "hardcap": [{"Authorization": f"Bearer sk-a{n}"} for n in range(ACCOUNTS)],
        }
        print(
            f"{'':24}{'a second':>22}{'ratio':>20}{'p50 ms':>16}{'CPU ms each':>16}\n{'':24}{'tollbook   hardcap':>22}"
        )
        served = 0
        for case in options.cases:
            connections, stream, prompt_bytes, spread = CASES[case]
            loads, cpu = {name: [] for name in gateways}, {}
            for _ in range(options.rounds):  # in turns, so that a noisy minute touches both
                for name, (port, process) in gateways.items():
                    lua = script(
                        callers[name] if spread else callers[name][:1], chat_request(stream, prompt_bytes)
                    )
                    before = cpu_seconds(process)
                    loads[name].append(
                        wrk(f"http://127.0.0.1:{port}/v1/chat/completions", lua, connections, options.seconds)
                    )
                    cpu[name] = cpu.get(name, 0) + cpu_seconds(process) - before
            ratios = [
                ours.per_second / theirs.per_second for ours, theirs in zip(*loads.values(), strict=True)
            ]
            rates = "".join(f"{median(load.per_second for load in each):10.0f}" for each in loads.values())
            p50 = "".join(f"{median(load.p50_ms for load in each):8.2f}" for each in loads.values())
            each_ms = "".join(
                f"{cpu[name] / sum(load.requests for load in loads[name]) * 1000:8.2f}" for name in loads
            )
            spread_of = f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
            print(f"{case:26}{rates}{spread_of:>20}{p50}{each_ms}", flush=True)
            served += sum(load.requests for load in loads["tollbook"])
        print("Peak MB:", ", ".join(f"{name} {peak_mb(process)}" for name, (_, process) in gateways.items()))

    check_ledger(home, served)


if __name__ == "__main__":
    main()
