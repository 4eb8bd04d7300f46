"""A Tollbook to put under load, and the Pulse traffic to load it with."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import TOLLBOOK, running

UPSTREAM = 9100
ACCOUNTS = 1000

SETTINGS = f"""
default_plan = "paid"
[upstreams.u]
url = "http://127.0.0.1:{UPSTREAM}"
[models.m]
upstream = "u"
input = "2.5"
output = "10"
[classes.chat]
units = {{ tokens_in = "1", tokens_out = "4" }}
grant = "50000"
[plans.paid]
allowance = "1000000/month"
limits = ["1000000/day"]
max_concurrent = 100000
prices.default = {{ cost_multiplier = "1" }}
prices.chat = {{ per_unit = "0.000003" }}
[groups.all]
limits = ["1000000000/month"]
"""


@dataclass
class Served:
    """Accounts `a0`, `a1`, … stand alone. Accounts `g0`, `g1`, … share one group limit."""

    home: Path
    port: int
    key: str = ""
    process: subprocess.Popen | None = None

    def cli(self, *arguments: object) -> str:
        return subprocess.check_output([*TOLLBOOK, "--home", self.home, *arguments], text=True).strip()

    @property
    def pulse_url(self) -> str:
        return f"https://127.0.0.1:{self.port + 1}"


def prepare(home: Path, port: int, database: str = "ledger.db") -> Served:
    home.mkdir()
    (home / "tollbook.toml").write_text(
        f'database = "{database}"\n{SETTINGS}[server]\nport = {port}\npulse_port = {port + 1}\n'
    )
    (home / "accounts.csv").write_text(
        "account,group\n" + "".join(f"a{n},\ng{n},all\n" for n in range(ACCOUNTS))
    )
    served = Served(home, port)
    served.cli("account", "import", home / "accounts.csv")
    served.key = served.cli("key", "create", "--role", "service")
    return served


@contextmanager
def serving(served: Served) -> Iterator[Served]:
    with running([*TOLLBOOK, "serve", "--home", served.home], served.port) as served.process:
        time.sleep(2)  # its sockets are bound before it is ready
        yield served


def pulse_script(key: str, prefix: str, accounts: int, calls: int) -> str:
    """Each Action is an Authorise, a Report that settles a cycle, and a final Report. Its id is random.

    wrk does not say which request an answer belongs to, so each Action asks for a grant of a size of its own.
    """

    def usage(tokens: int) -> str:
        units = {"tokens_in": str(tokens), "tokens_out": str(tokens // 4)}
        return json.dumps([{"callId": f"c{n}", "units": units} for n in range(calls)], separators=(",", ":"))

    return f"""
    local headers = {{["Authorization"] = "Bearer {key}", ["Content-Type"] = "application/json"}}
    local usage = {{[==[{usage(20000 // calls)}]==], [==[{usage(24000 // calls)}]==]}}
    local opened, named, ready = 0, {{}}, {{}}
    math.randomseed(os.time() + os.clock())
    request = function()
      local next = table.remove(ready)
      if next then return next end
      opened = opened + 1
      local ids = '{{"schemaVersion":2,"actionId":"%08x%08x","tenantRef":"default","accountRef":"{prefix}%d",'
      named[opened] = string.format(ids, math.random(2^31), math.random(2^31), opened % {accounts})
      local rest = '"actionType":"chat","estimate":{{"tokens_in":"' .. (100000 + opened) .. '"}}}}'
      return wrk.format("POST", "/ocs/ai/v1/authorizations", headers, named[opened] .. rest)
    end
    response = function(status, _, body)
      local size, grant = body:match('"grantedUnits":"(%d+)"'), body:match('"currentGrantId":"([^"]+)"')
      if size then
        local final = grant:sub(-2) ~= ".1"
        local rest = '"final":' .. tostring(final) .. ',"calls":' .. usage[final and 2 or 1] .. '}}'
        local path = "/ocs/ai/v1/grants/" .. grant .. "/reports"
        table.insert(ready, wrk.format("POST", path, headers, named[size - 100000] .. rest))
      elseif not body:find('"SETTLED"') then
        print("WRONG", body)
      end
    end
    """
