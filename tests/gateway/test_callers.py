"""Keys, accounts and the headers that shape a turn."""

from decimal import Decimal as D

from tests.support.service import CHAT, MESSAGES, PLENTY, race, request, wait_until


def bearer(service, *options):
    return {"authorization": f"Bearer {service.cli('key', 'create', *options).strip()}"}


def test_a_user_key_spends_only_for_its_own_account_and_class(service):
    service.start(PLENTY + "[classes.other]\n")
    user = bearer(service, "--role", "user", "--account", "ana")
    assert service.call(headers=user | {"x-tollbook-account": "bo"}).status_code == 403
    assert service.call(headers=user | {"x-tollbook-class": "other"}).status_code == 403
    assert service.call(headers=user, user="bo").status_code == 200
    assert service.call(headers=bearer(service, "--role", "admin")).status_code == 403
    assert [turn["payer_id"] for turn in service.export()] == ["ana"]


def test_a_service_key_names_the_account_by_header_or_by_the_apis_own_field(service):
    bare = {"x-api-key": service.start(PLENTY + "[classes.other]\n").key}
    service.call(headers=bare, user="bo@example.com")
    service.call(MESSAGES, bare, metadata={"user_id": "cy"})
    service.call(headers=service.headers("dée".encode(), x_tollbook_class="other"), user="bo")
    assert [(turn["payer_id"], turn["class"]) for turn in service.export()] == [
        ("bo@example.com", "default"),
        ("cy", "default"),
        ("dée", "other"),
    ]


def test_tenants_do_not_share_accounts_and_an_unknown_account_needs_a_default_plan(service):
    service.start(PLENTY + "[tenants.shop]\n")
    shop = bearer(service, "--role", "service", "--tenant", "shop") | {"x-tollbook-account": "ana"}
    assert (service.call().status_code, service.call(headers=shop).status_code) == (200, 403)
    service.cli("--tenant", "shop", "account", "create", "ana", "--plan", "p")
    assert service.call(headers=shop).status_code == 200
    assert (
        service.json("report")["total"]["calls"]
        == service.json("report", "--tenant", "shop")["total"]["calls"]
        == 1
    )


def test_revoked_and_expired_keys_and_barred_accounts_are_refused(service):
    service.start(PLENTY)
    expired = bearer(service, "--role", "user", "--account", "ana", "--expires", "2020-01-01")
    assert service.call(headers=expired).status_code == 401
    service.cli("account", "bar", "ana")
    assert service.call().status_code == 403
    service.cli("account", "unbar", "ana")
    assert service.call().status_code == 200
    service.cli("key", "revoke", service.key)
    wait_until(lambda: service.call(max_tokens=1).status_code == 401, seconds=2)


def test_each_key_has_a_rate_limit(service):
    statuses = [
        answer.status for answer in service.start(PLENTY + "[server]\nrate_limit = 5\n").race(["ana"] * 30)
    ]
    assert set(statuses) == {200, 429} and 5 <= statuses.count(200) < 15
    assert service.call(headers=bearer(service, "--role", "user", "--account", "ana")).status_code == 200


def test_calls_that_share_a_name_are_one_turn(service, provider):
    named = service.start(PLENTY).headers(
        x_tollbook_turn="loop", x_tollbook_session="chat-7", x_tollbook_tags="team=search, env=prod"
    )
    replies = [service.call(headers=named), service.call(MESSAGES, named, stream=True)]
    assert (D(service.account()["accrued"]), service.export()) == (provider.bill, [])
    replies.append(service.call(headers=named | {"x-tollbook-turn-end": "true"}))
    [turn] = service.export()
    assert {reply.headers["x-tollbook-turn"] for reply in replies} == {turn["turn_id"]}
    assert (D(turn["price_charged"]), turn["counters"]["iterations"]) == (provider.bill, 3)
    assert (turn["conversation_id"], turn["task"], turn["tags"]) == (
        "chat-7",
        "loop",
        {"team": "search", "env": "prod"},
    )


def test_a_repeated_idempotency_key_calls_no_provider(service, provider):
    provider.delay = 0.2
    call = (service.start(PLENTY).url + CHAT, service.headers(idempotency_key="order-1"), request())
    answers = race([call] * 10) + race([call])
    [turn] = service.export()
    assert sorted(answer.status for answer in answers) == [200] + [409] * 10
    assert {answer.headers["x-tollbook-turn"] for answer in answers} == {turn["turn_id"]}
    assert (answers[-1].headers["x-should-retry"], len(provider.requests)) == ("false", 1)


def test_no_file_holds_a_prompt_or_a_key(service):
    service.start(PLENTY).call(messages=[{"role": "user", "content": "my-private-prompt"}])
    (service.home / "first-keys.txt").unlink()
    stored = b"".join(path.read_bytes() for path in (service.log, *service.home.rglob("*")) if path.is_file())
    assert not any(
        secret.encode() in stored
        for secret in ("my-private-prompt", "from the mock", service.key, "sk-the-op")
    )
