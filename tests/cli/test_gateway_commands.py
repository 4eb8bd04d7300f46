"""`connect`, `prices` and `doctor`."""

import json
import os
import subprocess
import tomllib
from decimal import Decimal as D

import pytest

from tests.support.apis import API
from tests.support.service import PLENTY, wait_until
from tollbook.home import Home

TIERED = {"base": 1, "tiers": [{"start": 1000, "price": 2}]}
CATALOGUE = [
    {
        "id": "openai",
        "name": "OpenAI",
        "api_pattern": "x",
        "extractors": [{"root": "usage", "mappings": []}],
        "models": [
            {
                "id": "gpt-next",
                "match": {"or": [{"equals": "gpt-next"}, {"starts_with": "gpt-next-"}]},
                "prices": [
                    {"prices": {"input_mtok": 9, "output_mtok": 9}},
                    {
                        "constraint": {"start_date": "2020-01-01"},
                        "prices": {"input_mtok": TIERED, "output_mtok": 0.1},
                    },
                ],
                "price_variants": [{"when": {"service_tier": "flex"}, "prices": {"output_mtok": 0.05}}],
            }
        ],
    }
]


@pytest.mark.sqlite_only
def test_connect_prints_settings_that_a_shell_and_codex_read_back(service):
    service.configure(PLENTY + "[server]\nport = 9999\n")
    assert (
        tomllib.loads(service.cli("connect", "codex"))["model_providers"]["tollbook"]["base_url"]
        == "http://127.0.0.1:9999/v1"
    )
    odd = "https://example.test/a'b\"$(c)"
    assert (
        tomllib.loads(service.cli("connect", "codex", "--url", odd))["model_providers"]["tollbook"][
            "base_url"
        ]
        == f"{odd}/v1"
    )
    script = (
        service.cli("connect", "claude", "--url", odd) + 'echo "$ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN"'
    )
    assert (
        subprocess.check_output(
            ["sh", "-c", script], env={"PATH": os.environ["PATH"], "TOLLBOOK_KEY": "k"}, text=True
        )
        == f"{odd} k\n"
    )


def test_a_running_server_takes_up_an_updated_catalogue(service, provider):
    service.start(PLENTY + f'[upstreams.openai]\nurl = "{provider.url}"\n')
    assert service.call(model="gpt-next").status_code == 400
    provider.stored["catalogue"] = {"units": {}, "providers": CATALOGUE}
    assert service.json("prices", "update", "--from", f"{provider.url}/responses/catalogue")["models"] == 1
    wait_until(lambda: service.call(model="gpt-next").status_code == 200)
    [span] = service.export("spans")
    assert D(span["cost"]) == (span["tokens"]["input"] + D("0.1") * 1000) / 10**6
    rates = service.json("prices", "show", "gpt-next")["rates"]
    assert [(row["tier"], row["above_tokens"], row["input"], row["output"]) for row in rates] == [
        ("standard", 0, "1", "0.1"),
        ("standard", 1000, "2", "0.1"),
        ("flex", 0, "1", "0.05"),
        ("flex", 1000, "2", "0.05"),
    ]


@pytest.mark.sqlite_only
def test_a_bad_catalogue_changes_nothing(service, provider, tmp_path):
    service.configure(PLENTY)
    for content in ("<html>", "[]", json.dumps(CATALOGUE).replace("0.1", "-1")):
        (tmp_path / "prices.json").write_text(content)
        assert "catalogue" in service.fails("prices", "update", "--from", tmp_path / "prices.json")
    assert "404" in service.fails("prices", "update", "--from", f"{provider.url}/nothing")
    assert service.json("prices", "show", "gpt-4o")["rates"][0]["input"] == "2.5"


def findings(service):
    done = service.run("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode == 0) == report["ok"]
    return {check["check"]: check["status"] for check in report["checks"] if check["status"] != "ok"}


def test_the_doctor_finds_what_is_wrong_and_spends_nothing(service, provider):
    provider.models = ["house"]
    service.start(PLENTY).call()
    assert findings(service) == {} and len(provider.requests) == 1

    provider.reply(API["chat"].reply()[0] | {"service_tier": "scale"})
    service.call()
    service.configure(
        PLENTY
        + '[upstreams]\ndown.url = "http://127.0.0.1:1"\ngroq = {}\n[models.typo]\nupstream = "mock"\nrates_from = "nonesuch"\n'
    )
    ledger = Home(service.home, service.environment).open_ledger()
    with ledger.transaction() as (books, _):
        account = books.accounts.get("default/ana")
        account.balance += 1
        books.accounts.put(account, account.id)
        books.outcomes["default", 0, "emitted"] += 1
    ledger.clock = lambda: 1
    ledger.publish_catalogue(json.dumps(CATALOGUE))
    ledger.database.close()
    assert findings(service) == {
        **dict.fromkeys(("upstream down", "upstream groq", "model typo", "balances", "records"), "fail"),
        **dict.fromkeys(("catalogue", "unpriced use"), "warn"),
    }
