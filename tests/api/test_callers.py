"""Who may call, and what bad input is told."""

import pytest

from tests.support.backend import TURNS, error
from tests.support.service import CHAT, request
from tollbook.store import keys
from tollbook.store.keys import Key, Role


def issue(backend, role=Role.SERVICE, tenant="default", account=None, turn_class=None):
    with backend.ledger.database.transaction():
        return keys.issue(
            backend.ledger.database, Key(keys.new_key_id(), tenant, role, account, turn_class, "default", 0)
        )


def test_only_a_service_key_may_call(backend):
    assert error(backend.http.post(backend.url + TURNS, json={})) == (401, "invalid_api_key")
    assert error(backend.send("", key="tb_service_made_up")) == (401, "invalid_api_key")
    for key in (backend.user_key(), issue(backend, Role.ADMIN)):
        assert error(backend.send("", key=key, account=backend.name)) == (403, "wrong_role")
    assert backend.rows() == []


@pytest.mark.parametrize("whose", [{"tenant": "other"}, {"account": "someone-else"}])
def test_a_key_cannot_reach_another_tenant_or_account(backend, whose):
    turn, key = backend.open(), issue(backend, **whose)
    for verb in ("holds", "end", "stop", "refund"):
        assert error(turn.send(verb, key=key)) == (404, "unknown_turn")
    assert error(turn.send("spans", key=key, spans=[{"id": "a", "cost": "0.1"}])) == (404, "orphaned")
    assert error(backend.send("", key=key, account="someone-else", parent=turn.id)) == (404, "unknown_turn")
    assert turn.show() == turn.opened


def test_a_key_brings_its_account_and_class(backend):
    key = issue(backend, account=backend.name, turn_class="small")
    opened = backend.post("", key=key)
    assert (opened["account"], opened["class"]) == (backend.name, "small")
    assert error(backend.send("", key=key, account="another")) == (403, "wrong_account")


def test_an_unknown_account_or_class_is_a_recorded_refusal(backend):
    key = issue(backend, tenant="strict")
    for _ in range(2):
        reply = backend.send("", key=key, account=backend.name, idempotency_key="k")
        assert error(reply) == (403, "no_account")
    late = backend.send(f"/{reply.json()['error']['turn_id']}/spans", key=key, spans=[{"id": "a"}])
    assert error(late) == (409, "turn_over")
    assert error(backend.send("", account=backend.name, **{"class": "nothing"})) == (403, "no_price")
    assert backend.only_turn()["billable_reason"] == "refused_class_unavailable"


def span(**fields):
    return {"spans": [{"id": "good", "cost": "0.1"}, {"id": "a"} | fields]}


BAD = [
    ("", {}, "`account`"),
    ("", {"account": "a\nb"}, "printable"),
    ("", {"account": "a", "sesion": "x"}, "unknown field `sesion`"),
    ("", {"account": "a", "tags": {"a": 1}}, "$.tags"),
    ("", {"account": "a", "submitted_at": "2027-01-01T00:00:00"}, "timezone"),
    ("holds", {"id": "a"}, "give `cost`"),
    ("holds", {"id": "a", "request": {}}, "give `cost`"),
    ("holds", {"id": "a/b", "cost": "1"}, "$.id"),
    ("holds", {"id": "a", "cost": "-1"}, "at least 0"),
    ("holds", {"id": "a", "cost": "NaN"}, "at least 0"),
    ("holds", {"id": "a", "cost": "1e999999"}, "below 10^15"),
    ("holds", {"id": "a", "cost": "lots"}, "$.cost"),
    ("holds", {"id": "a", "cost": "1", "currency": "JPY"}, "[fx.JPY]"),
    ("holds", {"id": "a", "upstream": "mock", "path": "/v1/files", "request": request()}, "`path`"),
    ("holds", {"id": "a", "upstream": "mock", "path": CHAT, "request": {}}, "'model'"),
    ("holds", {"id": "a", "upstream": "nowhere", "path": CHAT, "request": request()}, "[upstreams.nowhere]"),
    ("spans", {}, "`spans`"),
    ("spans", span(id="good"), "same `id`"),
    ("spans", span(kind="magic"), "kind"),
    ("spans", span(cost="1e-30"), "decimal places"),
    ("spans", span(cost="1", currency="JPY"), "[fx.JPY]"),
    ("spans", span(cost="1", cached=True), "costs nothing"),
    ("spans", span(replaces="x"), "`replaces` needs"),
    ("spans", span(tokens={"input": 1}), "`upstream`"),
    ("spans", span(upstream="mock", model="house", tokens={"input": -1}), "tokens.input"),
    ("spans", span(upstream="mock", response={"hello": 1}), "whole reply"),
    ("spans", span(upstream="mock", response={"object": "chat.completion", "model": [1]}), "whole reply"),
    ("end", {"outcome": "fine"}, "outcome"),
    ("end", {"unbilled": "failed_provider"}, "`failed`"),
]


def test_bad_input_is_told_why_and_changes_nothing(backend):
    turn = backend.open()
    for verb, body, cause in BAD:
        reply = turn.send(verb, **body) if verb else backend.send("", **body)
        assert reply.status_code == 400 and cause in reply.json()["error"]["message"], (body, reply.text)
    for content in (b"{", b"[]", b"\xff", b'{"account": "a", "account": "b"}'):
        reply = backend.http.post(backend.url + TURNS, content=content, headers=backend.headers())
        assert error(reply) == (400, "invalid_request")
    assert error(turn.send("finish")) == (404, "unknown_route")
    assert backend.http.get(backend.url + TURNS).status_code == 405
    assert (turn.show(), backend.rows("spans")) == (turn.opened, [])
    assert turn.add("good", cost="0.1")["accrued"] == "0.1"


def test_a_reply_without_usage_costs_an_unknown_amount(backend):
    turn = backend.open()
    turn.add(
        upstream="mock", response={"object": "chat.completion", "model": "house", "choices": 7, "usage": "?"}
    )
    assert turn.end()["cost_completeness"] == "partial"
    assert backend.rows("spans")[0]["cost"] is None
