"""A gateway's side of one Action (Pulse 3.4, 7.7, 13.4). No I/O, clock or randomness of its own.

A front sends what `poll` returns, hands the reply to `receive`, and polls again at `wake_at` or after any
other call. `now` is in seconds on a steady clock: the wall clock is sent as evidence and decides nothing.
"""

from decimal import Decimal
from enum import Enum, auto
from math import inf
from random import Random

from msgspec import UNSET

from tollbook.core.money import text
from tollbook.pulse import wire
from tollbook.pulse.client.errors import NoRoom, PulseError, Refused, Rejected, Stopped
from tollbook.pulse.client.exchange import Exchange, Reply, Timing
from tollbook.pulse.client.meter import Meter, Tally


class Phase(Enum):
    OPENING = auto()  # The Authorise is unanswered.
    SERVING = auto()  # Calls are admitted against a grant.
    FLAT = auto()  # Paid for at the opening: every Call is admitted, and nothing is reported (3.3).
    FLUSHING = auto()  # Closed, stopped or expired, and the final Report is owed.
    ENDED = auto()  # Calls that were still running report late.
    FAILED = auto()  # It never opened, or its Reports cannot be delivered.


class Machine:
    def __init__(self, authorise: wire.Authorise, timing: Timing, rng: Random, now: float) -> None:
        self.authorise = authorise
        self.phase = Phase.OPENING
        self.stop: PulseError | None = None
        """Why no more Calls are admitted."""
        self.failure: PulseError | None = None
        """Why the outstanding request is still unanswered, or was given up."""
        self.grant: wire.GrantAnswer | None = None
        self.outcome: wire.Ended | wire.Stop | wire.Settled | None = None
        self.meter = Meter({})
        self._timing, self._rng = timing, rng
        self._exchange: Exchange[wire.Decision | wire.Directive] | None = Exchange(
            wire.AUTHORISE_PATH, wire.canonical(authorise), wire.read_decision, timing, rng
        )
        self._sent: dict[Tally, wire.Units] = {}
        self._sent_final = False
        self._address = ""
        self._calls = 0
        self._report_at = inf
        self._expires_at = now + timing.patience_s

    # What the gateway asks and tells.

    def check(self, now: float) -> None:
        """Raise unless the Action may still be served."""
        self._expire(now)
        if self.stop:
            raise self.stop.with_traceback(None)

    def admit(self, call: Tally, need: wire.Units, now: float) -> bool:
        """Let a new or running Call use `need` more, in place of what it had left. False: ask again later."""
        self.check(now)
        if self.phase is Phase.FLAT:
            return True
        if self.grant is None:
            return False
        self.meter.check(call, need)
        is_new = call not in self.meter.running
        if is_new and self._calls >= self.grant.limits.max_calls_per_action:
            raise NoRoom(f"This Action has made all {self._calls} of its Calls. Continue in a new Action.")
        call.allowed = {}  # Waiting with a share in hand could deadlock two streams.
        if (
            self._exchange
            or self._report_at <= now
            or not self._fits(need, Decimal(self.grant.granted_units), now)
        ):
            return False
        call.allowed = wire.add_units(call.used, need)
        self.meter.running.add(call)
        self._calls += is_new
        return True

    def record(self, call: Tally, more: wire.Units, now: float) -> None:
        """Usage is a fact, so it is taken even past the pool or after a stop."""
        if self.phase is not Phase.FLAT:
            self.meter.record(call, more)
            due = not self._exchange and self._at_threshold()  # With a Report out, its answer decides.
            self._report_by(now if due else now + self._timing.report_within_s)

    def finish(self, call: Tally, now: float) -> None:
        self.meter.running.discard(call)
        if self.stop and self.meter.changed:
            self._report_by(now)

    def close(self, now: float) -> None:
        self._halt(Stopped(wire.Ending.CLOSE), now)

    # What the front does.

    def poll(self, now: float, wall_ms: int) -> Exchange[wire.Decision | wire.Directive] | None:
        """The request to send now, if there is one. There is never a second until it is answered."""
        self._expire(now)
        if now < self._send_at:
            return None
        self._exchange = self._exchange or self._next_report(wire.write_time(wall_ms))
        self._exchange.sent_at = now
        return self._exchange

    def receive(self, reply: Reply, now: float) -> None:
        exchange = self._exchange
        if exchange is None or (sent_at := exchange.sent_at) is None:
            raise RuntimeError("A reply came with no request out; call poll() first")
        answer = exchange.answer(reply, now)
        self._expire(now)
        if answer is None:
            self._retry_or_fail(exchange.failure, exchange.send_at)
            return
        self._exchange = self.failure = None
        self.meter.accept(self._sent)
        if isinstance(answer, wire.Refuse):
            self.phase, self.stop = Phase.FAILED, Refused(answer)
        elif isinstance(answer, wire.Ended):
            self.outcome, self.phase = answer, Phase.FLAT if answer.settled else Phase.ENDED
            self.stop = None if answer.settled else Stopped(answer.ending or wire.Ending.CLOSE)
        elif isinstance(answer, wire.GrantAnswer):
            self._take_grant(answer, sent_at, now)
        else:
            self._take_ending(answer, now)

    @property
    def wake_at(self) -> float:
        return min(self._send_at, self._expires_at if self.phase is Phase.SERVING else inf)

    @property
    def flushed(self) -> bool:
        """The Action is over at the server, which has accepted all that was recorded."""
        return self.phase in (Phase.FLAT, Phase.ENDED) and not self.meter.changed

    @property
    def done(self) -> bool:
        """Nothing more will be sent."""
        return self.phase is Phase.FAILED or (self.flushed and not self.meter.running)

    # Admission.

    def _fits(self, need: wire.Units, pool: Decimal, now: float) -> bool:
        if self.meter.cycle(need, *self.meter.promised()) <= pool:
            return True
        if self.meter.cycle() > 0:
            self._report_by(now)  # Settling early brings a fresh pool.
        elif (wanted := self.meter.cycle(need)) > pool:
            raise NoRoom(
                f"The Call needs {text(wanted)} pooled units and the whole grant is {pool}. "
                "Ask for less at a time, or authorise with a larger estimate."
            )
        return False

    def _at_threshold(self) -> bool:
        return (
            not self.stop and self.grant is not None and self.meter.cycle() >= Decimal(self.grant.report_at)
        )

    # Reports.

    @property
    def _send_at(self) -> float:
        if self.phase is Phase.FAILED:
            return inf
        if self._exchange:
            return self._exchange.send_at if self._exchange.sent_at is None else inf
        return inf if self.flushed else self._report_at

    def _report_by(self, instant: float) -> None:
        self._report_at = min(self._report_at, instant)

    def _next_report(self, gateway_time: str) -> Exchange[wire.Decision | wire.Directive]:
        count = wire.MAX_CALLS
        while True:
            self._sent = self.meter.oldest(count)
            is_last = len(self._sent) == len(self.meter.changed)
            self._sent_final = is_last and self.phase is not Phase.SERVING
            body = wire.canonical(_report(self.authorise, self._sent, self._sent_final, gateway_time))
            if len(body) <= wire.MAX_BODY_BYTES:
                break
            count //= 2  # Long signatures can fill a body before 256 Calls do.
        if is_last:  # Otherwise the next chunk stays due, and follows at once.
            self._report_at = inf
        path = wire.REPORT_PATH.format(grant_id=self._address)
        return Exchange(path, body, self._read_directive, self._timing, self._rng)

    # Answers.

    def _read_directive(self, body: bytes) -> wire.Directive:
        directive = wire.read_directive(body)
        if isinstance(directive, wire.GrantAnswer):
            if self._sent_final:
                raise ValueError("A final Report was answered with a grant")
            if wire.read_units(directive.unit_weights) != self.meter.weights:
                raise ValueError("The weights changed, though they are pinned at the opening")
        return directive

    def _take_grant(self, grant: wire.GrantAnswer, sent_at: float, now: float) -> None:
        self._address = grant.current_grant_id
        if self.phase is Phase.OPENING:
            self.phase, self.meter = Phase.SERVING, Meter(wire.read_units(grant.unit_weights))
        if self.stop or not grant.action_live or grant.grant_id != grant.current_grant_id:
            self._report_by(now)  # A replay can carry a grant that is no longer good: ask what stands.
            return
        self.grant = grant
        if isinstance(grant, wire.Current):
            baseline, accepted = grant.baseline_cumulative, grant.meter_cumulative
        else:
            baseline = accepted = grant.accepted_cumulative or {}
        self.meter.rebase(wire.read_units(baseline), wire.read_units(accepted))
        # Counted from the sending, which came before serverTime, so our deadline is never the later one.
        left_s = (wire.read_time(grant.expires_at) - wire.read_time(grant.server_time)) / 1000
        self._expires_at = sent_at + left_s
        self._report_by(now if self._at_threshold() else sent_at + left_s / 2)  # At worst a heartbeat.

    def _take_ending(self, ending: wire.Stop | wire.Settled, now: float) -> None:
        self._address, self.outcome = ending.current_grant_id, ending
        if isinstance(ending, wire.Stop):
            self._halt(Stopped(ending.stop_reason, ending.limit_owner or None), now)
        else:
            self._halt(Stopped(wire.Ending.CLOSE), now)
        if self._sent_final:
            self.phase = Phase.ENDED  # The flush is owed once, whatever answers it (7.7).

    def _halt(self, why: Stopped, now: float) -> None:
        self.stop = self.stop or why
        if self.phase is Phase.SERVING:
            self.phase = Phase.FLUSHING
            self._report_by(now)

    def _expire(self, now: float) -> None:
        if self.phase is Phase.SERVING and now >= self._expires_at:
            self._halt(Stopped(wire.StopReason.LAPSED), now)

    def _retry_or_fail(self, failure: PulseError | None, retry_at: float) -> None:
        """An Authorise is retried while the caller waits, and a Report while it could still be settled."""
        self.failure = failure
        rejected = isinstance(failure, Rejected)
        if self.phase is Phase.OPENING:
            last_try_at = -inf if rejected else self._expires_at
        else:  # Even a 4xx is retried while the grant lasts (13.3): a rotated key can mend it.
            last_try_at = self._expires_at + (0 if rejected else wire.LATE_WINDOW_MS / 1000)
        if retry_at > last_try_at:
            self.phase, self.stop = Phase.FAILED, self.stop or failure


def _report(action: wire.Authorise, calls: dict[Tally, wire.Units], final: bool, sent_at: str) -> wire.Report:
    return wire.Report(
        schema_version=action.schema_version,
        action_id=action.action_id,
        tenant_ref=action.tenant_ref,
        account_ref=action.account_ref,
        gateway_time=sent_at,
        final=final,
        calls=[
            wire.CallUsage(
                call.call_id,
                wire.write_units(units),
                call.started_at if action.schema_version >= 2 else UNSET,
                call.signature or UNSET,
            )
            for call, units in calls.items()
        ],
    )
