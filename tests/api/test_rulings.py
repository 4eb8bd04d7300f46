"""One test for each row of Turn Accounting section 4, in its order."""

import threading
from decimal import Decimal

from tests.support.backend import Backend, cost, error, house, parts, verdict
from tests.support.customer import counters
from tests.support.replies import Answer, chat
from tests.support.service import CHAT, request, wait_until

# 4.1 Loop and retry


def test_loop_of_n_model_calls_with_tool_execution_between_them(backend):
    backend.provider.tools.extend([[("search", {})]] * 2)
    turn = backend.open()
    for _ in range(2):
        assert turn.ask().headers["x-tollbook-turn"] == turn.id
        turn.add(name="search", cost="0.01")
    turn.ask()
    record = turn.end()
    assert backend.only_turn() == record
    assert counters(record) == (3, 2, 3)
    assert cost(record) == backend.provider.bill + Decimal("0.02") == Decimal(backend.account().charged)


def test_several_tool_calls_issued_in_parallel_within_one_model_round_trip(backend):
    backend.provider.tools.append([("search", {})] * 3)
    turn = backend.open()
    turn.ask()
    assert counters(turn.end()) == (1, 3, 1)


def test_model_retries_a_tool_after_a_tool_error(backend):
    turn = backend.open()
    turn.add(name="sms", cost="0.01", failed=True)
    turn.add(name="sms", cost="0.01")
    turn.end()
    record = backend.only_turn()
    assert verdict(record) == ("emitted", None, "0.02", "0.01")
    assert record["counters"]["tool_calls"] == 2


def test_provider_level_retry_after_a_failed_attempt(backend):
    turn = backend.open()
    turn.add(**house(output=100, failed=True))
    turn.add(**house())
    record = turn.end()
    assert counters(record) == (1, 0, 2)
    assert record["counters"]["output_tokens"] == 1100
    assert verdict(record) == ("emitted", None, "0.112", "0.101")


def test_best_of_n_where_one_completion_is_kept(backend):
    turn = backend.open()
    turn.post("spans", spans=[house(id=f"sample{n}", discarded=n > 0) for n in range(3)])
    record = turn.end()
    assert counters(record) == (1, 0, 3)
    assert verdict(record) == ("emitted", None, "0.303", "0.303")


# 4.2 Supporting components


def test_guardrail_or_judge_evaluation_before_emission(backend):
    turn = backend.open()
    turn.add(**house())
    turn.add(**house(output=10, kind="guard", name="judge"))
    record = turn.end()
    assert parts(record) == {"inference_input_uncached": "0.001", "inference_output": "0.1", "guard": "0.002"}
    assert counters(record) == (1, 0, 1)
    assert [span["turn_id"] for span in backend.rows("spans")] == [turn.id] * 2


def test_retrieval_and_embedding_calls(backend):
    turn = backend.open()
    turn.add(**house(output=0, kind="retrieval", name="embed", legs=0))
    turn.add(kind="retrieval", name="hybrid", cost="0.004", legs=2)
    record = turn.end()
    assert parts(record) == {"retrieval": "0.005"}
    assert record["counters"]["retrieval_legs"] == 2
    assert [span["turn_id"] for span in backend.rows("spans")] == [turn.id] * 2


def test_tool_execution_with_an_external_monetary_cost(backend):
    turn = backend.open()
    turn.hold("sms", "0.01")
    assert backend.money() == ("0", "0", "0.01")
    turn.add("sms", cost="0.0079")
    assert backend.money() == ("0", "0.0079", "0")
    record = turn.end()
    assert record["cost_components"] == {"tool_execution": {"value": "0.0079", "provenance": "known"}}
    assert record["counters"]["input_tokens"] == 0
    assert backend.money() == ("0.0079", "0", "0")


def test_tool_result_served_from_a_memoised_or_cached_store(backend):
    first, second = backend.open(), backend.open()
    first.add(name="geocode", cost="0.05")
    second.add(name="geocode", cached=True)
    assert first.end()["cost_total"] == "0.05"
    reused = second.end()
    assert (reused["cost_total"], reused["cost_completeness"]) == ("0", "complete")
    assert reused["counters"]["tool_calls"] == 1


def test_context_compaction_triggered_during_the_turn(backend):
    turn = backend.open()
    turn.add(**house(output=100, name="compaction", kind="infrastructure"))
    turn.add(**house())
    record = turn.end()
    assert (parts(record)["infrastructure"], record["cost_total"]) == ("0.011", "0.112")
    assert counters(backend.only_turn()) == (1, 0, 1)


def test_context_compaction_run_as_scheduled_maintenance(backend):
    turn = backend.open(**{"class": "maintenance"})
    turn.add(**house(name="compaction"))
    record = turn.end()
    assert (record["class"], record["parent_turn_id"], record["cost_total"]) == ("maintenance", None, "0.101")


def test_cache_write(backend):
    turn = backend.open()
    turn.add(upstream="mock", model="cached", tokens={"input": 0, "cache_write": 10_000})
    record = turn.end()
    assert (parts(record)["inference_cache_write"], record["cost_total"]) == ("0.02", "0.02")


def test_cache_read(backend):
    backend.provider.reply(chat(Answer(model="cached", tokens_in=0, tokens_out=0, cached=10_000), {})[0])
    backend.ask(model="cached")
    record = backend.only_turn()
    assert (parts(record)["inference_input_cached_read"], record["cost_total"]) == ("0.001", "0.001")


# 4.3 Outcomes other than success


def test_refused_at_admission(backend):
    reply = backend.send("", account=backend.name, estimate="1.01")
    assert error(reply) == (402, "funds")
    record = backend.only_turn()
    assert record["turn_id"] == reply.json()["error"]["turn_id"]
    assert verdict(record) == ("refused", "refused_insufficient_funds", "0", "0")


def test_cost_bearing_operation_between_submission_and_admission(backend):
    routing = [{"id": "route", "kind": "guard", "cost": "0.002"}]
    assert backend.send("", account=backend.name, estimate="2", spans=routing).status_code == 402
    assert verdict(backend.only_turn()) == ("refused", "refused_insufficient_funds", "0.002", "0")

    turn = backend.open(spans=routing, submitted_at="2020-01-01T00:00:00Z")
    turn.add("route", kind="guard", cost="0.002")  # sent again
    turn.add(**house())
    record = turn.end()
    assert verdict(record) == ("emitted", None, "0.103", "0.103")
    assert record["submitted_at"].startswith("2020-01-01T00:00:00")


def test_guard_or_policy_verdict_stops_the_turn_after_admission(backend):
    turn = backend.open()
    turn.add(**house())
    record = turn.end(outcome="refused")
    assert verdict(record) == ("refused", "refused_policy", "0.101", "0")
    assert backend.money() == ("0", "0", "0")


def test_gate_evaluated_in_shadow_mode(backend):
    turn = backend.on_plan("shadow").open(estimate="5")
    turn.hold("dear", "1.5")
    turn.add("dear", cost="1.5")
    record = turn.end()
    assert verdict(record) == ("emitted", None, "1.5", "1")
    assert (record["gate_mode"], record["would_refuse"], record["uncollected"]) == ("shadow", "funds", "0.5")


def test_submitted_work_expiring_in_queue_before_admission(backend):
    backend.open().hold("everything", "1")
    reply = backend.ask(headers={"x-tollbook-class": "hasty", "x-tollbook-turn-end": "true"})
    assert reply.status_code == 429
    assert [verdict(record) for record in backend.rows()] == [("refused", "refused_expired", "0", "0")]
    assert backend.provider.requests == []


def test_failure_after_admission_before_emission(backend):
    turn = backend.open()
    turn.add(**house())
    assert verdict(turn.end(outcome="failed")) == ("failed", "failed_system", "0.101", "0")


def test_streaming_response_interrupted_by_the_caller(backend):
    gone = threading.Event()
    events = chat(Answer(), {"stream_options": {"include_usage": True}})[1]
    backend.provider.stream(events[0], gone, 0.2, *events[1:])
    body = request(stream=True)
    with backend.http.stream("POST", backend.url + CHAT, json=body, headers=backend.headers()) as reply:
        next(reply.iter_raw())
    gone.set()
    assert verdict(backend.only_turn()) == ("interrupted", None, "0.05001", "0.05001")


def test_turn_re_executed_after_a_system_side_defect(backend):
    first = backend.open()
    first.add(cost="1")
    first.end()
    again = backend.open(unbilled="replay_system_defect")  # the payer need have nothing left
    assert again.ask().status_code == 200
    record = again.end()
    assert verdict(record)[:2] == ("emitted", "replay_system_defect")
    assert (cost(record), backend.account().charged) == (backend.provider.bill, "1")


# 4.4 Composition and boundaries


def test_human_in_the_loop_pause_then_resumption(backend):
    for ends in ("true", "true"):
        backend.ask(headers={"x-tollbook-turn": "booking", "x-tollbook-turn-end": ends})
    before, after = backend.rows()
    assert before["turn_id"] != after["turn_id"]
    assert (before["task"], before["outcome"]) == (after["task"], after["outcome"]) == ("booking", "emitted")


def test_sub_agent_invoked_within_a_turn(backend):
    parent = backend.open()
    parent.add(**house())
    child = backend.open(parent=parent.id)
    child.add(cost="0.2")
    assert child.end()["parent_turn_id"] == parent.id
    assert parent.end()["cost_total"] == "0.101"
    total = backend.service.json("report", "--account", backend.name)["total"]
    assert Decimal(total["cost"]) == Decimal(total["charged"]) == Decimal("0.301")


def test_sub_agent_invocation_crossing_a_payer_boundary(backend):
    parent = backend.open()
    parent.add(cost="0.1")
    with Backend(backend.service) as other:
        child = other.open(parent=parent.id)
        child.add(cost="0.2")
        record = child.end()
        parent.end()
        assert (record["payer_id"], record["parent_turn_id"], record["task"]) == (other.name, None, parent.id)
        assert (backend.account().charged, other.account().charged) == ("0.1", "0.2")


def embed(backend, items):
    body = {"model": "house", "input": items}
    backend.http.post(f"{backend.url}/v1/embeddings", json=body, headers=backend.headers()).raise_for_status()


def test_one_call_processing_a_batch_of_n_items(backend):
    embed(backend, ["a", "b", "c"])
    assert cost(backend.only_turn()) == backend.provider.bill


def test_n_items_dispatched_as_n_calls(backend):
    for item in "abc":
        embed(backend, [item])
    assert [record["outcome"] for record in backend.rows()] == ["emitted"] * 3


def test_same_logical_conversation_continued_across_channels(backend):
    backend.ask(headers={"x-tollbook-session": "chat-7"})
    by_mail = backend.open(session="chat-7", tags={"channel": "mail"})
    by_mail.add(**house())
    by_mail.end()
    assert [record["conversation_id"] for record in backend.rows()] == ["chat-7"] * 2


def test_turn_spanning_a_provider_or_internal_price_change(backend):
    def priced(turn):
        turn.add(upstream="mock", model="moving", tokens={"input": 1000})
        turn.add(cost="0.1", currency="GBP")
        return verdict(turn.end())[2:]

    def publish(rate, multiplier):
        settings.write_text(
            f'{original}[models.moving]\nupstream = "mock"\ninput = "{rate}"\noutput = "1"\n'
            f'[fx.GBP]\nrate = "{rate}"\nsource = "BoE"\n'
            f'[plans.moving]\nallowance = "9/month"\nprices.default = {{ cost_multiplier = "{multiplier}" }}\n'
        )

        def published():
            with backend.ledger.preview() as (books, _):
                return "GBP" in books.snapshot.terms.fx and books.snapshot.terms.fx["GBP"].rate == rate

        wait_until(published)

    settings = backend.service.home / "tollbook.toml"
    original = settings.read_text()
    publish(1, 1)
    before = backend.on_plan("moving").open()
    publish(2, 3)
    assert priced(before) == ("0.101", "0.101")
    assert priced(backend.open()) == ("0.202", "0.606")
