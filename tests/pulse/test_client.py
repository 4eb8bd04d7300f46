"""Both fronts, over TLS on a real socket."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tollbook import pulse
from tollbook.conform.gateway.scripts import Move

QUICK = pulse.Timing(first_backoff_s=0.01, longest_backoff_s=0.05)
IMPATIENT = pulse.Timing(first_backoff_s=0.01, longest_backoff_s=0.05, patience_s=0.4)


def connect(settings, front=pulse.Client, **options):
    options = {"tls": settings["PULSE_CA"], "timing": QUICK} | options
    return front(settings["PULSE_URL"], settings["PULSE_KEY"], **options)


def serve(action, tokens):
    with action.call(tokens_in=tokens) as call:
        call.record(tokens_in=tokens)


def test_threads_share_an_action_through_lost_answers(staged):
    stage, settings = staged(
        granted=1000, report_at=800, reports=(Move.LOSE_ANSWER, Move.UNAVAILABLE, Move.ANSWER)
    )
    with (
        connect(settings) as client,
        client.authorise("u_42", "chat") as action,
        ThreadPoolExecutor(8) as threads,
    ):
        list(threads.map(serve, [action] * 50, [300] * 50))
    assert action.outcome.accepted_cumulative == {"tokens_in": "15000", "tokens_out": "0"}
    assert max(int(a.outcome.cycle_pooled_units) for a in stage.trace.attempts[1:] if a.outcome) <= 1000


def test_async_streams_outlast_their_grants(staged):
    stage, settings = staged(granted=1000, report_at=800)

    async def stream(action):
        async with action.call() as call:
            call.sign("attested")
            for _ in range(10):
                await call.reserve(tokens_out=100)
                await asyncio.sleep(0)
                call.record(tokens_out=100)

    async def main():
        async with (
            connect(settings, pulse.AsyncClient) as client,
            await client.authorise("u_42", "chat") as action,
        ):
            await asyncio.gather(*(stream(action) for _ in range(3)))
        return action.outcome

    assert asyncio.run(main()).accepted_cumulative["tokens_out"] == "3000"
    assert {call.signature for a in stage.trace.attempts[1:] for call in a.request.calls} == {"attested"}


def test_heartbeats_keep_an_action_alive_while_its_caller_blocks(staged):
    _, settings = staged(validity_s=1)
    with connect(settings) as client, client.authorise("u_42", "chat") as action:
        time.sleep(1.2)
        action.check()
        assert action.grant.grant_seq > 1


def test_a_stream_learns_of_stop_and_its_last_usage_is_still_reported(staged):
    stage, settings = staged(reports=(Move.STOP, Move.ANSWER))
    with (
        connect(settings) as client,
        client.authorise("u_42", "chat") as action,
        action.call(tokens_in=2000) as call,
    ):
        call.record(tokens_in=1500)
        with pytest.raises(pulse.Stopped, match="ADMIN_FORCED"):
            call.reserve(tokens_in=1)
        call.record(tokens_in=7)
    assert stage.server.totals["tokens_in"] == 1507


def test_a_second_client_resumes_an_action_with_the_same_authorise(staged):
    stage, settings = staged()
    with connect(settings) as before, connect(settings) as after:
        old = before.authorise("u_42", "chat", action_id="job:1", estimate={"tokens_in": 10})
        serve(old, 1500)
        serve(old, 0)  # Waits for the Report.
        with after.authorise("u_42", "chat", action_id="job:1", estimate={"tokens_in": 10}) as resumed:
            assert resumed.grant.grant_seq == 2
            serve(resumed, 25)
    assert len({a.identity for a in stage.trace.attempts if not a.grant_id}) == 1
    assert stage.server.totals["tokens_in"] == 1525


def test_a_silent_server_is_given_up_on(staged):
    stage, settings = staged(answer_s=5)
    timing = pulse.Timing(attempt_s=0.2, first_backoff_s=0.01, patience_s=0.5)
    with connect(settings, timing=timing) as client, pytest.raises(pulse.Unavailable, match="Timeout"):
        client.authorise("u_42", "chat")
    assert len(stage.trace.attempts) > 1


def test_an_untrusted_server_never_sees_the_key(staged):
    stage, settings = staged()
    with (
        connect(settings, tls=None, timing=IMPATIENT) as client,
        pytest.raises(pulse.Unavailable, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        client.authorise("u_42", "chat")
    assert not stage.contacted.is_set()


def test_a_key_can_be_replaced(staged):
    _, settings = staged()
    with connect(settings | {"PULSE_KEY": "revoked-key"}) as client:
        with pytest.raises(pulse.Rejected, match="401") as raised:
            client.authorise("u_42", "chat")
        assert "revoked-key" not in str(raised.value)
        client.set_key(settings["PULSE_KEY"])
        assert client.authorise("u_42", "chat").close()


def test_usage_that_cannot_be_delivered_is_never_dropped_in_silence(staged, caplog):
    _, settings = staged(reports=(Move.UNAVAILABLE,))
    client = connect(settings, timing=IMPATIENT)
    with client.authorise("u_42", "chat", action_id="job:1") as action:
        serve(action, 1500)
        with pytest.raises(pulse.Unavailable, match="503"):
            serve(action, 1)
    assert "job:1 is unanswered" in caplog.text
    with pytest.raises(pulse.Unavailable, match="unreported for job:1"):
        client.close()


def test_mistakes_are_caught_before_anything_is_sent(staged):
    stage, settings = staged()
    with pytest.raises(ValueError, match="only over TLS"):
        connect(settings | {"PULSE_URL": settings["PULSE_URL"].replace("https", "http")})
    with pytest.raises(ValueError, match="stray character"):
        connect(settings | {"PULSE_KEY": "key\n"})
    with connect(settings) as client, pytest.raises(ValueError, match="accountRef"):
        client.authorise("jo@example.com", "chat")
    assert not stage.contacted.is_set()
