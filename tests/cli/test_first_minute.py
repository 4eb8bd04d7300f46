"""`serve` and `demo` for somebody who has set nothing up."""

import json
import os
import pty
import re
import subprocess
from decimal import Decimal as D

import pytest

from tests.support.service import MESSAGES, PLENTY, TOLLBOOK, Service, wait_until
from tollbook.gateway.routing import Routes
from tollbook.home import Home


@pytest.fixture
def fresh(tmp_path):
    service = Service(tmp_path)
    yield service
    service.stop()


def run_curl_line(output, environment):
    [line] = re.findall(r"curl .*'", output)
    return json.loads(
        subprocess.run(line, shell=True, env=environment, capture_output=True, check=True).stdout
    )


def test_with_no_configuration_the_printed_curl_line_works(fresh):
    output = fresh.start().log.read_text()
    assert "tb_" not in output and str(fresh.home / "first-keys.txt") in output
    assert "not a real model" in run_curl_line(output, fresh.environment)["choices"][0]["message"]["content"]
    assert D(fresh.account("me")["charged"]) > 0
    assert "# Tollbook's settings" in (fresh.home / "tollbook.toml").read_text()
    assert {path.stat().st_mode & 0o077 for path in (fresh.home, *fresh.home.rglob("*"))} == {0}


@pytest.mark.parametrize("stream", [False, True])
def test_the_stand_in_speaks_anthropics_api_too(fresh, stream):
    assert "stand-in" in fresh.start().call(MESSAGES, model="stand-in", stream=stream, max_tokens=7).text
    assert fresh.export("spans")[0]["tokens"]["output"] == 7


def test_on_a_terminal_keys_are_shown_once_and_stored_nowhere(fresh):
    def serve_on_a_terminal(then):
        screen, terminal = pty.openpty()
        process = subprocess.Popen(
            [*TOLLBOOK, "serve", "--port", "0", "--pulse-port", "0"],
            env=fresh.environment,
            stdout=terminal,
            stderr=terminal,
        )
        os.close(terminal)
        try:
            output = ""
            while "Hello" not in output:
                output += os.read(screen, 65536).decode()
            return output, then(output)
        finally:
            process.kill()
            process.wait()
            os.close(screen)

    first, reply = serve_on_a_terminal(lambda output: run_curl_line(output, fresh.environment))
    second, _ = serve_on_a_terminal(len)
    assert (
        set(re.findall(r"tb_([a-z]+)_", first)) == {"user", "service", "admin"}
        and reply["model"] == "stand-in"
    )
    assert "tb_" not in second and not (fresh.home / "first-keys.txt").exists()


@pytest.mark.parametrize(
    ("variable", "name", "model"),
    [("OPENAI_API_KEY", "openai", "gpt-4o"), ("ANTHROPIC_API_KEY", "anthropic", "claude-sonnet-4-6")],
)
def test_a_provider_key_is_all_that_real_models_need(fresh, monkeypatch, variable, name, model):
    monkeypatch.setenv(variable, "sk-test")
    home = Home(fresh.home, overrides={})
    ledger = home.open_ledger()
    link, card = Routes(ledger.snapshot(), home.config().upstreams, None).find(model, None, ledger.clock())
    assert (link.name, link.key, card.id) == (name, "sk-test", model)
    assert home.config().upstreams[name].url == f"https://api.{name}.com"


def test_the_demo(fresh):
    tour = fresh.json("demo")
    assert tour["served"] + tour["cut_short"] + tour["refused"] == tour["records"] == 200
    assert D("0.95") <= D(tour["provider_bill"]) == D(tour["charged"]) <= 1
    assert "stand-in" in fresh.cli("demo", "--calls", "3") and not fresh.home.exists()


def test_serve_refuses_unsafe_or_impossible_starts(fresh):
    assert "tls_cert" in fresh.fails("serve", "--host", "0.0.0.0")
    fresh.configure("[server]\nbehind_proxy = true\n")
    assert "--init" in fresh.fails("serve")
    port = fresh.start(None, "--init").url.rpartition(":")[2]
    assert "Cannot listen" in fresh.fails("serve", "--port", port)


def test_a_valid_change_is_taken_up_and_an_invalid_one_is_not(service):
    service.start(PLENTY)
    service.configure(PLENTY.replace("1000/", "0/"))
    wait_until(lambda: service.call(max_tokens=1).status_code == 402, seconds=5)
    service.configure(PLENTY.replace("allowance", "alowance"))
    wait_until(lambda: "Keeping the old settings" in service.log.read_text())
    assert "line 3" in service.log.read_text()
    assert service.call().status_code == 402
