"""A real model on this machine's CPU: `make test-live`."""

import os
import socket
import subprocess
from decimal import Decimal as D
from pathlib import Path

import httpx2
import openai
import pytest

from tests.support.service import Service, wait_until

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRANSFORMERS = Path(__file__).parents[2] / ".venv-live/bin/transformers"
PASSED_ON = ("PATH", "HF_HUB_", "SSL_CERT_", "REQUESTS_CA_BUNDLE")  # for the download


@pytest.fixture
def model_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
    environment |= {
        "HOME": str(tmp_path),
        "HF_HOME": str(TRANSFORMERS.parents[1] / "models"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    command = [TRANSFORMERS, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    server = subprocess.Popen(command, env=environment)

    def ready():
        assert server.poll() is None
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    try:
        wait_until(ready, 600)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def test_an_account_is_run_down_to_its_limit(tmp_path, model_url):
    service = Service(tmp_path).start(f"""
        default_plan = "p"
        plans.p.allowance = "0.05/month"
        classes.default.min_output = 8
        upstreams.local.url = "{model_url}/v1"
        models."{MODEL}" = {{ upstream = "local", input = "0.1", output = "100", context = 8192, lane = "local" }}
    """)
    client = openai.OpenAI(base_url=f"{service.url}/v1", api_key=service.key, timeout=600)
    call = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "Write a long story about a toll bridge."}],
    }
    call["extra_headers"] = {"X-Tollbook-Account": "ana"}
    usages = []
    try:
        with pytest.raises(openai.APIStatusError) as refused:
            for number in range(100):
                if number % 2:
                    chunks = client.chat.completions.create(
                        **call, stream=True, stream_options={"include_usage": True}
                    )
                    usages.append([chunk.usage for chunk in chunks if chunk.usage][-1])
                else:
                    usages.append(client.chat.completions.create(**call, max_completion_tokens=100).usage)
        account = service.account()
    finally:
        service.stop()

    bill = sum(D("0.1") * usage.prompt_tokens + 100 * usage.completion_tokens for usage in usages) / 10**6
    print(f"{len(usages)} calls, billed {bill} of 0.05")
    assert refused.value.status_code == 402
    assert D("0.0475") <= bill == D(account["charged"]) <= D("0.05")
