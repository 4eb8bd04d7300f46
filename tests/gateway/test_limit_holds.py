"""The first two promises, measured at the provider's own bill."""

from collections import Counter
from decimal import Decimal as D

import pytest

from tests.support.service import CHAT, MESSAGES, ONE_DOLLAR, PLENTY

DAILY = 'default_plan = "p"\n[plans.p]\nallowance = "1000/month"\nlimits = ["1/day"]\n'
ROLLING = 'default_plan = "p"\n[plans.p]\nallowance = "unlimited"\nlimits = ["1/5h rolling"]\n'


def check_race(service, answers, accounts):
    provider, statuses = service.provider, Counter(answer.status for answer in answers)
    views = [service.account(name) for name in accounts]
    assert D("0.95") <= provider.bill <= 1
    assert sum(D(view["charged"]) for view in views) == provider.bill
    assert {(view["held"], view["accrued"]) for view in views} == {("0", "0")}
    assert statuses == {200: len(provider.billed), 402: len(answers) - len(provider.billed)}
    assert Counter(turn["outcome"] for turn in service.export()) == {
        "emitted": statuses[200],
        "refused": statuses[402],
    }


@pytest.mark.parametrize(
    ("settings", "path", "fields"),
    [
        pytest.param(ONE_DOLLAR, CHAT, {}, id="capped"),
        pytest.param(ONE_DOLLAR, CHAT, {"max_tokens": None}, id="no cap"),
        pytest.param(ONE_DOLLAR, CHAT, {"stream": True}, id="streamed"),
        pytest.param(ONE_DOLLAR, CHAT, {"max_tokens": 250, "n": 4}, id="four choices"),
        pytest.param(ONE_DOLLAR, MESSAGES, {}, id="anthropic"),
        pytest.param(
            DAILY, MESSAGES, {"stream": True, "max_tokens": 64_000}, id="anthropic streamed, daily limit"
        ),
        pytest.param(
            ROLLING, CHAT, {"stream": True, "max_tokens": None}, id="streamed with no cap, rolling limit"
        ),
    ],
)
def test_200_calls_race_for_a_limit_worth_ten_on_a_brand_new_account(
    service, provider, settings, path, fields
):
    provider.delay = 0.05
    answers = service.start(settings).race(["ana"] * 200, path, **fields)
    check_race(service, answers, ["ana"])


def test_200_calls_from_ten_accounts_race_for_one_group_limit(service, provider, tmp_path):
    provider.delay = 0.05
    accounts = [f"user{number}" for number in range(10)]
    service.start(PLENTY + '[groups.acme]\nlabel = "Acme Corp"\nlimits = ["1/month"]\n')
    (tmp_path / "accounts.csv").write_text("account,group\n" + "".join(f"{name},acme\n" for name in accounts))
    service.cli("account", "import", tmp_path / "accounts.csv")
    answers = service.race(accounts * 20)
    check_race(service, answers, accounts)
    assert all(b"Acme Corp" in answer.body for answer in answers if answer.status == 402)


@pytest.mark.parametrize("cap", [50_000, None])
def test_one_call_that_asks_for_five_times_the_limit_is_fitted(service, provider, cap):
    provider.answer_tokens = 50_000
    reply = service.start(ONE_DOLLAR).call(max_tokens=cap)
    assert reply.json()["choices"][0]["finish_reason"] == "length"
    assert int(reply.headers["x-tollbook-output-cap"]) == provider.last["max_tokens"]
    assert D("0.99") < provider.bill == D(service.account()["charged"]) <= 1
    assert service.export()[0]["stop_reason"] == "funds"


def test_calls_whose_worst_cases_fit_run_in_parallel(service, provider):
    provider.delay = 1
    service.start(ONE_DOLLAR).race(["ana"] * 9)
    assert provider.most_in_flight == 9


def test_cheap_answers_to_uncapped_calls_all_get_through(service, provider):
    provider.answer_tokens = 10
    answers = service.start(ONE_DOLLAR).race(["ana"] * 100, max_tokens=None)
    assert {answer.status for answer in answers} == {200}


def test_a_provider_that_ignores_the_cap_cannot_take_the_balance_below_zero(service, provider):
    provider.reply({"model": "house", "usage": {"prompt_tokens": 0, "completion_tokens": 30_000}})
    assert service.start(ONE_DOLLAR).call().status_code == 200
    [turn] = service.export()
    assert (turn["price_charged"], turn["uncollected"], service.account()["balance"]) == ("1", "2", "0")


def test_the_counting_endpoint_admits_a_call_whose_bytes_would_not_fit(service, provider):
    service.start(
        f'default_plan = "p"\n[plans.p]\nallowance = "0.1/month"\n[upstreams.anthropic]\nurl = "{provider.url}"\n'
    )
    call = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100,
        "messages": [{"role": "user", "content": "word " * 10_000}],
    }
    assert service.call(MESSAGES, **call).status_code == 402
    provider.counted_tokens = 12_600
    assert service.call(MESSAGES, **call).status_code == 200
    assert provider.last["max_tokens"] == 100
