"""The three endings and what follows them (Pulse 3.3, 3.5, 7.4 to 7.6)."""

import time

from msgspec import UNSET

from tollbook.conform.checks import Checklist, Skipped, require
from tollbook.conform.server.probe import Action, Probe, Request, has
from tollbook.conform.server.states import refuses, replays
from tollbook.pulse import wire

CHECKS = Checklist[Probe]()

_MOST_CALLS = 5_000
_MARGIN_MS = 300


def _one_call_too_many(action: Action, *, final: bool = False) -> Request:
    """Make every Call that the Action allows, at no cost, and return the Report that adds one more."""
    if (limit := action.opening.limits.max_calls_per_action) > _MOST_CALLS:
        raise Skipped(f"maxCallsPerAction is {limit}; needs {_MOST_CALLS} or fewer")
    calls = [action.call(0, f"c{n}") for n in range(limit)]
    for start in range(0, limit, wire.MAX_CALLS):
        action.cycle(*calls[start : start + wire.MAX_CALLS])
    return action.report(action.call(1, "extra"), final=final)


def _short_lived(probe: Probe) -> Action:
    action = probe.open(actionType=probe.target.lapse_type or probe.target.action_type)
    if (validity_s := _validity_ms(action) / 1000) > probe.target.max_wait:
        raise Skipped(f"a grant lasts {validity_s:.0f} s; needs a --lapse-type within --max-wait")
    return action


def _validity_ms(action: Action) -> int:
    return wire.read_time(action.opening.expires_at) - wire.read_time(action.opening.server_time)


def _wait_past_expiry(action: Action, by_ms: int) -> None:
    """Timed from the server's own clock reading, so the two clocks need not agree."""
    until = action.received_at + (_validity_ms(action) + by_ms + _MARGIN_MS) / 1000
    time.sleep(max(0, until - time.monotonic()))


@CHECKS.add("3.5 LIVE 4, 7.3")
def closes(probe: Probe) -> None:
    """A final Report settles, on the current grant or an older one, and mints a generation but no grant."""
    for stale in (False, True):
        action = probe.open()
        standing = action.cycle(action.call(1))
        settled = probe.expect(action.report(action.call(2), final=True, stale=stale), wire.Settled)
        has(settled, action_live=False, current_grant_seq=3, current_grant_id=standing.grant_id)
        has(settled, accepted_cumulative=action.meter(2), adjustment=False, unattributable=False)
        require(
            settled.settlement_id not in (UNSET, standing.settlement_id),
            "the close has no receipt of its own",
        )
        require(
            standing.server_time <= settled.ended_at <= settled.server_time, "endedAt is not the close's time"
        )


@CHECKS.add("3.5 ENDED 1, 6.5")
def ended_authorise_replay(probe: Probe) -> None:
    """A repeated Authorise of an ended Action gets its ending and receipt, and no new grant."""
    action = probe.open()
    settled = action.close(action.call(1))
    ended = probe.expect(action.authorise, wire.Ended)
    has(ended, ending="CLOSE", ended_at=settled.ended_at, action_live=False, current_grant_seq=2)
    has(ended, settlement_id=settled.settlement_id, accepted_cumulative=action.meter(1), accepted_calls=UNSET)


@CHECKS.add("3.5 ENDED 3")
def ended_report_replay(probe: Probe) -> None:
    """After the close, earlier Reports still replay, under an envelope that says it is over."""
    action = probe.open()
    report = action.report(action.call(1))
    stored = action.advance(report)
    settled = action.close(action.call(2))
    replays(probe, report, stored, action_live=False, current_grant_seq=3)
    replays(probe, action.report(action.call(2), final=True), settled, action_live=False, current_grant_seq=3)


@CHECKS.add("3.5 ENDED 5, 7.6")
def late_settlement(probe: Probe) -> None:
    """New usage after the close settles once, as an adjustment, and revives nothing."""
    action = probe.open()
    settled = action.close(action.call(1))
    report = action.report(action.call(3))
    late = probe.expect(report, wire.Settled)
    has(late, adjustment=True, accepted_cumulative=action.meter(3), ended_at=settled.ended_at)
    has(late, action_live=False, current_grant_seq=3, current_grant_id=action.grant.grant_id)
    require(
        late.settlement_id not in (UNSET, settled.settlement_id), "the adjustment has no receipt of its own"
    )
    replays(probe, report, late, current_grant_seq=3)


@CHECKS.add("3.5 ENDED 6, 7.6")
def late_report_with_nothing_new(probe: Probe) -> None:
    """A late Report that raises nothing gets the latest receipt, with no adjustment and no generation."""
    action = probe.open()
    action.close(action.call(2))
    latest = probe.expect(action.report(action.call(3)), wire.Settled)
    again = probe.expect(action.report(action.call(1)), wire.Settled)
    has(again, adjustment=False, settlement_id=latest.settlement_id, accepted_cumulative=action.meter(3))
    has(again, current_grant_seq=3, unattributable=False)


@CHECKS.add("3.5 retention")
def terminal_outcome_outlasts_the_ring(probe: Probe) -> None:
    """Adjustments share the ring of four, and never push out the terminal outcome."""
    action = probe.open()
    settled = action.close(action.call(1))
    late = [action.report(action.call(slivers)) for slivers in range(2, wire.RETAINED_OUTCOMES + 3)]
    answers = [probe.expect(report, wire.Settled) for report in late]
    replays(probe, action.report(action.call(1), final=True), settled)
    replays(probe, late[1], answers[1])
    has(probe.expect(late[0], wire.Settled), adjustment=False, settlement_id=answers[-1].settlement_id)


@CHECKS.add("3.5 LIVE 5, 7.4, 15.4")
def stops(probe: Probe) -> None:
    """One Call too many is settled and draws STOP, which answers every later Report, even a final one."""
    action = probe.open()
    report = _one_call_too_many(action)
    stop = probe.expect(report, wire.Stop)
    has(stop, stop_reason="CALL_LIMIT", accepted_cumulative=action.meter(1), action_live=False)
    has(stop, current_grant_seq=action.grant.grant_seq + 1, current_grant_id=action.grant.grant_id)
    replays(probe, report, stop)
    flush = probe.expect(action.report(action.call(2, "extra"), final=True), wire.Stop)
    has(flush, stop_reason="CALL_LIMIT", ended_at=stop.ended_at, adjustment=True)
    has(probe.expect(action.authorise, wire.Ended), ending="STOP", accepted_cumulative=action.meter(2))


@CHECKS.add("3.5 LIVE 6")
def stale_report_can_stop(probe: Probe) -> None:
    """A Report on an older grant that trips a stop condition is settled and draws STOP, not CURRENT."""
    action = probe.open()
    calls = _one_call_too_many(action).document["calls"]
    stop = probe.expect(action.report(*calls, stale=True), wire.Stop)
    has(stop, stop_reason="CALL_LIMIT", accepted_cumulative=action.meter(1))


@CHECKS.add("7.4")
def final_beats_stop(probe: Probe) -> None:
    """A final Report that trips a stop condition is SETTLED."""
    probe.expect(_one_call_too_many(probe.open(), final=True), wire.Settled)


@CHECKS.add("7.4, 9", ruling=True)
def parent_stopped(probe: Probe) -> None:
    """Once a parent is stopped, its child is stopped and a new child is refused."""
    parent = probe.open()
    link = {"parentActionId": parent.authorise.document["actionId"]}
    child = probe.open(**link)
    probe.expect(_one_call_too_many(parent), wire.Stop)
    has(probe.expect(child.report(), wire.Stop), stop_reason="PARENT_STOPPED")
    refuses(probe, probe.authorise(**link), wire.RefusalReason.PARENT_STOPPED)


@CHECKS.add("7.5")
def grace(probe: Probe) -> None:
    """For 5 s after expiresAt a Report is the closing one: SETTLED if final, else STOP with LAPSED."""
    closing, running = _short_lived(probe), _short_lived(probe)
    _wait_past_expiry(running, by_ms=0)
    has(closing.close(closing.call(1)), adjustment=False, accepted_cumulative=closing.meter(1))
    stop = probe.expect(running.report(running.call(1)), wire.Stop)
    has(
        stop,
        stop_reason="LAPSED",
        adjustment=False,
        accepted_cumulative=running.meter(1),
        current_grant_seq=2,
    )


@CHECKS.add("7.5, 7.6")
def lapse(probe: Probe) -> None:
    """After the grace an Action has lapsed, at expiresAt + 5 s exactly, and even a final Report is late."""
    action = _short_lived(probe)
    _wait_past_expiry(action, by_ms=wire.GRACE_MS)
    ended_at = wire.write_time(wire.read_time(action.opening.expires_at) + wire.GRACE_MS)
    late = probe.expect(action.report(action.call(1), final=True), wire.Stop)
    has(late, stop_reason="LAPSED", ended_at=ended_at, action_live=False, current_grant_seq=3)
    has(late, adjustment=True, accepted_cumulative=action.meter(1))
    has(probe.expect(action.authorise, wire.Ended), ending="LAPSE", ended_at=ended_at)


@CHECKS.add("3.3, 3.5 NONE 2, ENDED 4")
def flat_price(probe: Probe) -> None:
    """A flat Action settles at its opening, replays as settled, and never settles a Report."""
    request = probe.authorise(actionType=probe.target.given("flat_type"))
    flat = probe.expect(request, wire.Ended)
    has(flat, settled=True, ended_at=flat.server_time, action_live=False, current_grant_seq=2)
    has(flat, grant_id=flat.current_grant_id, accepted_cumulative=UNSET)
    require(flat.settlement_id, "the opening has no settlementId")
    has(probe.expect(request, wire.Ended), settled=True, settlement_id=flat.settlement_id, ending="CLOSE")
    for calls in ([], [{"callId": "c1", "units": {"tokens_in": "1"}}]):
        answer = probe.expect(request.report(flat.current_grant_id, *calls), wire.Settled)
        has(answer, unattributable=bool(calls), adjustment=False, current_grant_seq=2, ended_at=flat.ended_at)
