"""Tollbook's gateway beside hardcap, each syncing every write to disk: `make bench`."""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack
from statistics import median

from benchmarks.harness import ROOT, TOLLBOOK, cpu_seconds, isolate, peak_mb, running, wrk

UPSTREAM, REDIS, HARDCAP, OURS = 9100, 9101, 9102, 9103
ACCOUNTS = 1000

SETTINGS = f"""
default_plan = "paid"
[server]
port = {OURS}
pulse_port = 0
[upstreams.u]
url = "http://127.0.0.1:{UPSTREAM}"
[models.m]
upstream = "u"
input = "2.5"
output = "10"
[plans.paid]
allowance = "1000000/month"
limits = ["100000/day"]
"""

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


def script(headers: list[dict[str, str]], stream: bool, prompt_bytes: int) -> str:
    """Requests cycle through the sets of headers."""
    request = {
        "model": "m",
        "max_tokens": 200,
        "messages": [{"role": "user", "content": "word " * (prompt_bytes // 5)}],
    }
    if stream:
        request |= {"stream": True, "stream_options": {"include_usage": True}}
    tables = [
        "{" + ", ".join(f'["{name}"] = "{value}"' for name, value in each.items()) + "}" for each in headers
    ]
    return f"""
    local requests, n = {{}}, 0
    init = function()
      for i, headers in ipairs({{{", ".join(tables)}}}) do
        headers["Content-Type"] = "application/json"
        requests[i] = wrk.format("POST", nil, headers, [==[{json.dumps(request)}]==])
      end
    end
    request = function() n = n % #requests + 1 return requests[n] end
    """


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    home = isolate()
    (home / "tollbook.toml").write_text(SETTINGS)
    (home / "hardcap.yaml").write_text(hardcap_settings())

    def tollbook(*arguments: str) -> str:
        return subprocess.check_output([*TOLLBOOK, "--home", home, *arguments], text=True).strip()

    key = tollbook("key", "create", "--role", "service")
    callers = {
        "tollbook": [
            {"Authorization": f"Bearer {key}", "X-Tollbook-Account": f"a{n}"} for n in range(ACCOUNTS)
        ],
        "hardcap": [{"Authorization": f"Bearer sk-a{n}"} for n in range(ACCOUNTS)],
    }
    redis = [
        "redis-server",
        "--port",
        REDIS,
        "--dir",
        home,
        "--save",
        "",
        "--appendonly",
        "yes",
        "--appendfsync",
        "always",
    ]
    hardcap = [ROOT / ".venv-peers/bin/hardcap", "serve", "-c", home / "hardcap.yaml"]
    with ExitStack() as stack:
        stack.enter_context(running([sys.executable, "-m", "benchmarks.upstream", UPSTREAM], UPSTREAM))
        stack.enter_context(running(redis, REDIS))
        gateways = {
            "tollbook": (OURS, stack.enter_context(running([*TOLLBOOK, "serve", "--home", home], OURS))),
            "hardcap": (HARDCAP, stack.enter_context(running(hardcap, HARDCAP))),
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
                    lua = script(callers[name] if spread else callers[name][:1], stream, prompt_bytes)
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

    total = json.loads(tollbook("report", "--json"))["total"]
    print(
        f"wrk counted {served} replies; the ledger has {total['turns']} turns, with those in flight at each stop."
    )
    if total["turns"] < served or total["cost_provenance"] != "known" or total["cost"] != total["charged"]:
        sys.exit(f"The ledger is wrong: {total}")


if __name__ == "__main__":
    main()
