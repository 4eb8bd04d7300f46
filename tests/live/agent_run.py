"""Run a real coding agent through Tollbook, and print what happened. Start it in a network namespace of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.provider import Provider
from tests.support.service import Service, wait_until

PROGRAMS = Path(__file__).parents[2] / ".venv-agents/node_modules/.bin"
SETTINGS = """
default_plan = "p"
plans.p.allowance = "20/month"
plans.spent.allowance = "0.001/month"
classes.default.idle = "3s"
upstreams.openai.url = "{url}"
upstreams.anthropic.url = "{url}"
"""
# Each is set up by `tollbook connect` alone, and is told to use one of its own tools.
SCRIPTS = {
    "claude": 'eval "$CONNECT"; claude -p "Write the note" --allowedTools Write',
    "codex": 'mkdir -p ~/.codex; echo "$CONNECT" > ~/.codex/config.toml; codex exec --skip-git-repo-check -s workspace-write "Write the note"',
}
PATCH = "*** Begin Patch\n*** Add File: note.txt\n+toll\n*** End Patch\n"


def main(agent, folder):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    home, work = folder / "agent-home", folder / "work"
    for each in (home, work):
        each.mkdir()
    provider = Provider()
    provider.answer_tokens = 50
    write = ("Write", {"file_path": str(work / "note.txt"), "content": "toll\n"})
    provider.tools.append(
        [write if agent == "claude" else ("exec", f"await tools.apply_patch({json.dumps(PATCH)})")]
    )
    service = Service(folder, provider).start(SETTINGS.format(url=provider.url))

    def run(account, plan):
        service.cli("account", "create", account, "--plan", plan)
        environment = {
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "HOME": str(home),
            "TOLLBOOK_KEY": service.cli("key", "create", "--role", "user", "--account", account).strip(),
            "CONNECT": service.cli("connect", agent, "--url", service.url),
        }
        done = subprocess.run(
            ["sh", "-c", SCRIPTS[agent]],
            env=environment,
            cwd=work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        turns = wait_until(lambda: [turn for turn in service.export() if turn["payer_id"] == account])
        return {"status": done.returncode, "output": done.stdout + done.stderr, "turns": turns}

    try:
        print(
            json.dumps(
                {"funded": run("ana", "p"), "spent": run("bo", "spent"), "calls": len(provider.requests)}
            )
        )
    finally:
        service.stop()
        provider.close()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
