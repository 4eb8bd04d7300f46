"""The real Claude Code and Codex, with only loopback, an empty environment and a scratch HOME: `make test-live`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.customer import counters

pytestmark = [pytest.mark.live, pytest.mark.timeout(400)]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_task_with_a_tool_is_one_turn_and_the_limit_is_explained(tmp_path, agent):
    done = subprocess.run(
        [
            "unshare",
            "--map-root-user",
            "--net",
            sys.executable,
            "-m",
            "tests.live.agent_run",
            agent,
            tmp_path,
        ],
        env={"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": str(tmp_path)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    funded, spent = result["funded"], result["spent"]
    print(funded["output"], spent["output"], sep="\n")

    assert (funded["status"], (tmp_path / "work/note.txt").read_text()) == (0, "toll\n")
    assert "Hello from the mock" in funded["output"]
    [turn] = funded["turns"]
    assert (counters(turn), result["calls"], turn["outcome"], turn["cost_completeness"]) == (
        (2, 1, 2),
        2,
        "emitted",
        "complete",
    )
    assert turn["conversation_id"] and turn["task"]

    assert spent["status"] != 0
    assert "Spending limit reached: the balance (allowance 0.001/month) of account bo" in spent["output"]
    assert [turn["outcome"] for turn in spent["turns"]] == ["refused"]
