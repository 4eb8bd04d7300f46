"""What every benchmark needs: isolation, processes, and load from wrk."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOLLBOOK = [sys.executable, "-m", "tollbook"]


def isolate() -> Path:
    """Run this program again with only loopback, a scratch HOME and a bare environment. Returns that HOME.

    The scratch folder is beside the project, since fsync on a RAM disk would measure nothing.
    """
    if "BENCHMARK_HOME" in os.environ:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return Path(os.environ["BENCHMARK_HOME"])
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=ROOT) as home:
        environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": home, "BENCHMARK_HOME": home}
        as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        command = ["unshare", *as_user, "--net", *sys.orig_argv]
        sys.exit(subprocess.run(command, env=environment).returncode)


@contextmanager
def running(command: list, port: int) -> Iterator[subprocess.Popen]:
    log = Path.home() / f"{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen([str(part) for part in command], stdout=output, stderr=output)
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        else:
            sys.exit(f"{command[0]} did not start:\n{log.read_text()}")
        yield process
    finally:
        process.terminate()
        process.wait()


def peak_mb(process: subprocess.Popen) -> int:
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def cpu_seconds(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Load:
    requests: int
    per_second: float
    p50_ms: float
    p99_ms: float


_SUMMARY = """
done = function(summary, latency)
  local e = summary.errors
  print("RESULT", summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def wrk(url: str, script: str, connections: int, seconds: int) -> Load:
    """Any failed request ends the benchmark: a refusal is not a served call."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(script + _SUMMARY)
        file.flush()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=10", "-s", file.name, url]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests, microseconds, p50, p99, errors = map(int, output.partition("RESULT")[2].split())
    if errors or not requests or "WRONG" in output:
        sys.exit(f"Requests to {url} failed:\n{output[-2000:]}")
    return Load(requests, requests / microseconds * 1e6, p50 / 1000, p99 / 1000)
