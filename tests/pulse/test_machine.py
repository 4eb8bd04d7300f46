"""The client's rules on an injected clock. Grants are 1,000 units for 300 s, to be reported at 800."""

import json
from decimal import Decimal
from math import inf
from random import Random

import pytest

from tests.pulse import samples
from tests.pulse.samples import body, current, ended, failure, go_on, grant, refusal, settled, stop, totals
from tollbook.conform.gateway.charging import ScriptedServer
from tollbook.conform.gateway.scripts import Move, Script
from tollbook.pulse import NoRoom, Refused, Rejected, Stopped, Timing, Unavailable, wire
from tollbook.pulse.client.exchange import Reply
from tollbook.pulse.client.machine import Machine
from tollbook.pulse.client.meter import Tally, exact

LOST = Reply(None, b"TimeoutError()")


class Gateway:
    def __init__(self, opening=None, seed=0, version=2):
        self.now, self.calls = 0, 0
        request = wire.parse_authorise(body(samples.authorise(schemaVersion=version))).request
        self.machine = Machine(request, Timing(), Random(seed), self.now)
        if opening:
            self.exchange(opening)

    def admit(self, **need):
        self.calls += 1
        call = Tally(f"c{self.calls}", samples.NOW)
        return call if self.machine.admit(call, exact(need), self.now) else None

    def record(self, call, **used):
        self.machine.record(call, exact(used), self.now)

    def serve(self, **used):
        call = self.admit(**used)
        self.record(call, **used)
        self.machine.finish(call, self.now)
        return call

    def poll(self, at=None):
        self.now = self.now if at is None else at
        return self.machine.poll(self.now, int(self.now * 1000))

    def receive(self, answer, status=200):
        self.machine.receive(answer if isinstance(answer, Reply) else Reply(status, body(answer)), self.now)

    def exchange(self, answer, at=None):
        """Send what is due and answer it. Returns what was sent, with the grant in its path."""
        request = self.poll(at)
        self.receive(answer)
        return json.loads(request.body) | {"on": request.path.split("/")[-2]}

    def stopped(self, kind=Stopped):
        with pytest.raises(kind) as raised:
            self.admit()
        return raised.value


def test_nothing_is_admitted_before_the_grant():
    gateway = Gateway()
    assert gateway.poll().path == wire.AUTHORISE_PATH
    assert not gateway.admit(tokens_in=1)
    gateway.receive(grant())
    assert gateway.admit(tokens_in=1)


def test_a_refusal_says_whose_limit_it_was():
    gateway = Gateway(refusal("EXPOSURE_CAP", limitOwner="Acme", retryable=True, retryAfter=7))
    error = gateway.stopped(Refused)
    assert (error.reason, error.limit_owner, error.retry_after_s) == ("EXPOSURE_CAP", "Acme", 7)
    assert str(error) == "Refused: EXPOSURE_CAP (a limit set by Acme). Try again in 7 s."
    assert gateway.machine.done


@pytest.mark.parametrize("reply", [LOST, Reply(502, b"<html>"), Reply(200, body(grant(reportAt="1001")))])
def test_an_unanswered_authorise_is_repeated_then_fails_closed(reply):
    gateway, sent = Gateway(), []
    while not gateway.machine.done:
        sent.append(gateway.exchange(reply, at=max(0, gateway.machine.wake_at)))
    assert len(sent) > 1 and all(request == sent[0] for request in sent)
    assert gateway.now <= Timing().patience_s
    gateway.stopped(Unavailable)


def test_a_rejected_authorise_is_not_repeated_and_the_servers_text_stays_text():
    gateway = Gateway(Reply(401, body(failure("UNAUTHORIZED", message="\x1b[2J"))))
    assert "401 UNAUTHORIZED: '\\x1b[2J'" in str(gateway.stopped(Rejected))
    assert gateway.poll(at=100) is None


def test_a_flat_action_serves_without_reporting():
    gateway = Gateway(ended(settled=True))
    gateway.serve(anything=10**9)
    gateway.machine.close(0)
    assert gateway.machine.done and gateway.poll(at=10**6) is None


def test_replaying_an_action_that_is_over_permits_nothing():
    assert Gateway(ended(ending="LAPSE")).stopped().reason == "LAPSE"


def test_a_restart_resumes_from_the_standing_grant_and_its_baseline():
    gateway = Gateway(grant(3, acceptedCumulative=totals(5000, 70)))
    gateway.serve(tokens_in=799)
    assert gateway.poll() is None
    gateway.serve(tokens_in=1)
    assert gateway.exchange(go_on(4, totals(5800, 70)))["on"] == "g3"


def test_parallel_calls_share_the_pool_to_the_last_millionth():
    gateway = Gateway(grant())
    first = gateway.admit(tokens_in=200, tokens_out=100)
    assert not gateway.admit(tokens_in="400.000001")
    assert gateway.admit(tokens_in=400)
    gateway.machine.finish(first, 0)
    assert gateway.admit(tokens_out=150)


def test_a_call_that_does_not_fit_brings_the_report_forward():
    gateway = Gateway(grant())
    gateway.serve(tokens_in=500)
    assert not gateway.admit(tokens_in=501)
    gateway.exchange(go_on(2, totals(500)))
    assert gateway.admit(tokens_in=501)


def test_calls_that_can_never_fit_are_refused_at_once():
    gateway = Gateway(grant(limits={"maxCallsPerAction": 1, "maxConcurrentActions": 1}))
    with pytest.raises(NoRoom, match="needs 1004 pooled units"):
        gateway.admit(tokens_out=251)
    gateway.serve(tokens_in=1)
    with pytest.raises(NoRoom, match="all 1 of its Calls"):
        gateway.admit(tokens_in=1)


def test_two_streams_that_both_want_more_do_not_deadlock():
    gateway = Gateway(grant())
    first, second = gateway.admit(tokens_in=500), gateway.admit(tokens_in=500)
    assert not gateway.machine.admit(first, exact({"tokens_in": 600}), 0)
    assert gateway.machine.admit(second, exact({"tokens_in": 600}), 0)


def test_one_report_at_a_time_and_the_tail_lands_in_the_next_cycle():
    gateway = Gateway(grant())
    stream = gateway.admit(tokens_in=1000)
    gateway.record(stream, tokens_in=800)
    assert not gateway.admit()
    assert gateway.poll()
    gateway.record(stream, tokens_in=150)
    assert gateway.poll() is None and not gateway.admit()
    gateway.receive(go_on(2, totals(800)))
    assert gateway.poll() is None
    assert not gateway.admit(tokens_in=801)  # 150 are used and 50 still promised.
    assert gateway.exchange(go_on(3, totals(950)))["calls"][0]["units"] == {"tokens_in": "950"}


def test_small_usage_is_reported_on_a_timer_and_silence_gets_a_heartbeat():
    gateway = Gateway(grant())
    gateway.serve(tokens_in=1)
    assert gateway.poll(at=4.999) is None
    assert len(gateway.exchange(go_on(2, totals(1)), at=5)["calls"]) == 1
    assert gateway.poll(at=154.999) is None
    heartbeat = gateway.exchange(go_on(3, totals(1)), at=155)
    assert (heartbeat["calls"], heartbeat["final"], heartbeat["on"]) == ([], False, "g2")


def test_retries_are_identical_with_full_jitter_up_to_the_cap():
    waits = []
    for seed in range(60):
        gateway = Gateway(grant(), seed)
        stream = gateway.admit(tokens_in=900)
        gateway.record(stream, tokens_in=800)
        first, row = gateway.exchange(LOST), []
        for _ in range(7):
            row.append(gateway.machine.wake_at - gateway.now)
            gateway.record(stream, tokens_in=1)
            assert gateway.exchange(LOST, at=gateway.machine.wake_at) == first
        waits.append(row)
    for cap, column in zip([1, 2, 4, 8, 16, 30, 30], zip(*waits, strict=True), strict=True):
        assert 0 <= min(column) < 0.2 * cap and 0.8 * cap < max(column) <= cap


def test_retry_after_is_a_floor():
    gateway = Gateway(grant())
    gateway.exchange(Reply(429, body(failure("RATE_LIMITED", retryAfter=20))), at=150)
    assert 170 <= gateway.machine.wake_at <= 171


def test_current_resynchronises_with_another_workers_usage():
    gateway = Gateway(grant())
    gateway.serve(tokens_in=800)
    gateway.exchange(current(5, baseline=totals(3000), meter=totals(3700)))
    assert gateway.poll() is None
    assert not gateway.admit(tokens_in=301)
    assert gateway.exchange(go_on(6, totals(3700)))["on"] == "g5"


@pytest.mark.parametrize("envelope", [{"actionLive": False}, {"currentGrantId": "g7", "currentGrantSeq": 7}])
def test_a_replayed_grant_that_no_longer_stands_is_not_served_on(envelope):
    gateway = Gateway(grant())
    gateway.exchange(go_on(2, totals(), **envelope), at=150)
    assert not gateway.admit()
    assert gateway.exchange(stop("LAPSED"))["on"] == envelope.get("currentGrantId", "g2")


def test_stop_flushes_once_in_chunks_and_a_running_call_reports_late():
    gateway = Gateway(grant())
    calls = [gateway.admit() for _ in range(600)]
    gateway.poll(at=150)
    for call in calls:
        gateway.record(call, tokens_in=1)
    gateway.receive(stop("EXPOSURE_CAP", limitOwner="Acme"))
    assert gateway.stopped().limit_owner == "Acme"
    chunks = [gateway.exchange(stop("EXPOSURE_CAP")) for _ in range(3)]
    assert [(len(chunk["calls"]), chunk["final"]) for chunk in chunks] == [
        (256, False),
        (256, False),
        (88, True),
    ]
    assert gateway.poll(at=1000) is None and not gateway.machine.done
    gateway.record(calls[0], tokens_in=4)
    for call in calls:
        gateway.machine.finish(call, gateway.now)
    assert [call["units"] for call in gateway.exchange(stop("EXPOSURE_CAP"))["calls"]] == [{"tokens_in": "5"}]
    assert gateway.machine.done


def test_long_signatures_make_smaller_chunks():
    gateway = Gateway(grant())
    for _ in range(256):
        gateway.serve(tokens_in=1).signature = "\u20ac" * 1024
    gateway.machine.close(0)
    assert len(wire.parse_report(gateway.poll().body, "g1").request.calls) == 64


def test_version_1_reports_have_no_start_times():
    gateway = Gateway(grant(), version=1)
    gateway.serve(tokens_in=800)
    assert isinstance(wire.parse_report(gateway.poll().body, "g1"), wire.Parsed)


def test_expiry_counts_from_the_sending_on_the_servers_clock():
    gateway = Gateway()
    gateway.poll(at=0)
    gateway.now = 2
    gateway.receive(grant(serverTime="2027-01-31T09:34:00.000Z"))
    gateway.machine.check(59.999)
    gateway.now = 60
    assert gateway.stopped().reason == "LAPSED"


def test_an_outage_stops_serving_for_good_and_usage_settles_late():
    gateway = Gateway(grant())
    stream = gateway.admit(tokens_in=1000)
    gateway.record(stream, tokens_in=800)
    first = gateway.exchange(LOST)
    gateway.record(stream, tokens_in=100)
    gateway.machine.finish(stream, 0)
    assert gateway.exchange(go_on(2, totals(800)), at=4000) == first
    assert gateway.stopped().reason == "LAPSED"
    flush = gateway.exchange(settled())
    assert (flush["final"], flush["calls"][0]["units"]) == (True, {"tokens_in": "900"})
    assert gateway.machine.done and gateway.machine.flushed


@pytest.mark.parametrize(("reply", "last_try_at"), [(Reply(404, b""), 300), (LOST, 300 + 86_400)])
def test_a_report_is_given_up_only_when_retrying_cannot_help(reply, last_try_at):
    gateway = Gateway(grant())
    gateway.serve(tokens_in=800)
    gateway.exchange(reply, at=last_try_at - 1)
    assert not gateway.machine.done
    gateway.exchange(reply, at=last_try_at)
    assert gateway.machine.done and not gateway.machine.flushed and gateway.machine.wake_at == inf


def test_a_grant_that_cannot_be_right_is_retried():
    reweighted, closing = Gateway(grant()), Gateway(grant())
    reweighted.exchange(go_on(2, {"other": "0"}, unitWeights={"other": "1"}), at=150)
    closing.machine.close(0)
    closing.exchange(go_on(2, totals()))
    assert "weights changed" in str(reweighted.machine.failure)
    assert "answered with a grant" in str(closing.machine.failure)


@pytest.mark.parametrize("amount", [1.5, -1, "0.0000001", 10**9 + 1, "NaN", "Infinity", "many", None])
def test_quantities_that_the_wire_cannot_carry_are_refused(amount):
    with pytest.raises(ValueError, match="tokens_in must be"):
        exact({"tokens_in": amount})


def test_unknown_units_and_oversized_calls_are_refused():
    gateway = Gateway(grant())
    call = gateway.admit()
    with pytest.raises(ValueError, match="no unit 'pixels'; use tokens_in, tokens_out"):
        gateway.record(call, pixels=1)
    gateway.record(call, tokens_in=10**9)
    with pytest.raises(ValueError, match="new Call"):
        gateway.record(call, tokens_in="0.000001")


@pytest.mark.parametrize("seed", range(15))
def test_whatever_is_lost_the_server_ends_with_the_true_meter(seed):
    rng, gateway = Random(seed), Gateway(grant(), seed)
    machine, server = gateway.machine, ScriptedServer(Script("simulated", granted=1000, report_at=800))
    server.authorise(2, Move.ANSWER)
    running, used, request = {}, 0, None
    for step in range(3000):
        gateway.now += rng.random()
        if step == 400:
            machine.close(gateway.now)
        if not machine.stop and (call := gateway.admit(tokens_out=(need := rng.randint(1, 100)))):
            assert request is None
            running[call] = need
            assert machine.meter.cycle() + 4 * sum(running.values()) <= 1000
        if running and rng.random() < 0.7:
            call = rng.choice(list(running))
            amount = Decimal(rng.randint(0, int(running[call] * 10))) / 10
            gateway.record(call, tokens_out=amount)
            used, running[call] = used + amount, running[call] - amount
            if rng.random() < 0.5:
                del running[call]
                machine.finish(call, gateway.now)
        if request is None:
            request = gateway.poll()
        elif rng.random() < 0.5:
            gateway.receive(unreliably(server, request, rng))
            request = None
        if machine.done:
            break
    assert machine.flushed and server.totals["tokens_out"] == used > 0


def unreliably(server, request, rng):
    if rng.random() < 0.15:
        return LOST
    grant_id = request.path.split("/")[-2]
    parsed = wire.parse_report(request.body, grant_id)
    move = rng.choices([Move.ANSWER, Move.CURRENT, Move.STOP], [90, 8, 2])[0]
    answer = server.report(parsed.request, parsed.identity, grant_id, move)
    return LOST if rng.random() < 0.15 else Reply(200, wire.encode(answer))
