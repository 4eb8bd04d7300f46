"""Pulse's state table. Each answer is the members of the response that the rules decide."""

from bisect import bisect_left
from decimal import ROUND_HALF_UP, Decimal

from tests.simulation.model.books import Hold, Turn
from tests.simulation.model.terms import (
    DAY,
    GRANT,
    MAX_CALLS,
    MAX_RUNTIME,
    SECOND,
    VALIDITY,
    WEIGHTS,
    ZERO,
    Price,
    timestamp,
)

STEP, GRACE = Decimal("0.000001"), 5 * SECOND


def pooled(totals):
    return sum((WEIGHTS[unit] * total).quantize(STEP, ROUND_HALF_UP) for unit, total in totals.items())


def totals_of(meter):
    return {unit: sum((call.get(unit, ZERO) for call in meter.values()), ZERO) for unit in WEIGHTS}


def merged(meter, calls):
    return meter | {
        call: {unit: max(units.get(unit, ZERO), meter.get(call, {}).get(unit, ZERO)) for unit in WEIGHTS}
        for call, units in calls.items()
    }


class Action(Turn):
    backdated = True

    def __init__(self, books, turn_id, account, flat, estimate):
        plan = books.plan(account)
        super().__init__(turn_id, account, plan, Price(plan.ping) if flat else plan.chat, books.now)
        self.books, self.flat, self.estimate, self.wish = books, flat, estimate, max(GRANT, pooled(estimate))
        self.meter, self.settled_units, self.generation, self.seq = {}, ZERO, 1, 1
        self.granted, self.expires_at, self.stop_reason = ZERO, books.now, None
        self.ring, self.terminal = [], []  # each entry an identity and the answer to it

    @property
    def due_at(self):
        return self.expires_at + GRACE

    @property
    def forget_at(self):
        return (self.ended_at or self.due_at) + DAY

    def envelope(self):
        return {"actionLive": self.ended_at is None, "currentGrantSeq": self.generation}

    def standing(self):
        return {"grantSeq": self.seq, "grantedUnits": self.granted, "expiresAt": timestamp(self.expires_at)}

    def ending(self):
        directive = "STOP" if self.stop_reason else "SETTLED"
        return {"directive": directive, "stopReason": self.stop_reason, "endedAt": timestamp(self.ended_at)}

    # Grants

    def offer(self, needed=ZERO):
        """The next grant, and the reasons why there can be none."""
        rooms = self.books.rooms_of(self)

        def short(units):
            more = self.price.uncapped(self.units + units, ZERO) - self.uncollected - self.reserved
            return [room for room in rooms if more > max(ZERO, room.free)]

        most = largest(
            self.wish, lambda units: self.price.uncapped(self.units + units, ZERO) <= self.price.ceiling
        )
        if not most:
            return ZERO, {"CEILING_REACHED"}
        if blockers := short(max(STEP, min(needed, most))):
            return ZERO, {"EXPOSURE_CAP" if room.group else "NO_HEADROOM" for room in blockers}
        return largest(most, lambda units: not short(units)), set()

    def issue(self, units):
        self.seq, self.granted, self.expires_at = self.generation, units, self.books.now + VALIDITY
        self.books.hold(self, "grant", Hold(self.due_at, units))

    def reason_to_stop(self, short):
        conditions = {
            "ADMIN_FORCED": self.account.barred,
            "LAPSED": self.books.now >= self.expires_at,
            **{reason: reason in short for reason in ("CEILING_REACHED", "EXPOSURE_CAP", "NO_HEADROOM")},
            "CALL_LIMIT": len(self.meter) > MAX_CALLS,
            "MAX_RUNTIME": self.books.now - self.started_at > MAX_RUNTIME,
        }
        return next((reason for reason, holds in conditions.items() if holds), None)

    # Settlements

    def receipt(self):
        cycle, self.settled_units = self.units - self.settled_units, self.units
        self.generation += 1
        return {"acceptedCumulative": totals_of(self.meter), "cyclePooledUnits": cycle}

    def settle(self):
        self.holds.clear()
        self.books.settle(self)
        return self.receipt()

    def end(self, reason, at):
        self.stop_reason = reason
        self.books.end(self, at)

    def lapse(self):
        self.settle()
        self.end("LAPSED", self.due_at)

    # Reports

    def report(self, seq, final, calls):
        identity = seq, final, calls
        for known, answer in self.ring + self.terminal:
            if known == identity:
                return answer
        if self.flat:
            return {"directive": "SETTLED"}
        before, self.meter = totals_of(self.meter), merged(self.meter, calls)
        totals = totals_of(self.meter)
        self.units, self.delivered = pooled(totals), any(totals.values())
        if self.ended_at is None:
            return self._close(identity, None, self.settle()) if final else self._go_on(identity, seq)
        if totals == before:
            return self.ending() | {"adjustment": None}
        self.books.correct(self)
        return self._keep(identity, self.ending() | self.receipt() | {"adjustment": True})

    def _go_on(self, identity, seq):
        if seq != self.seq:
            return self._converge(identity)
        receipt = self.settle()
        units, short = self.offer()
        if reason := self.reason_to_stop(short):
            return self._close(identity, reason, receipt)
        self.issue(units)
        return self._keep(identity, {"directive": "CONTINUE"} | self.standing() | receipt)

    def _converge(self, identity):
        used_up = self.units - self.settled_units >= self.granted
        if reason := self.reason_to_stop(self.offer()[1] if used_up else ()):
            return self._close(identity, reason, self.settle())
        self.reserved = max(self.reserved, self.owed)  # a reservation covers the meter, settled or not
        return {"directive": "CURRENT", "meterCumulative": totals_of(self.meter)} | self.standing()

    def _close(self, identity, reason, receipt):
        self.end(reason, self.books.now)
        self.terminal = [(identity, self.ending() | receipt)]
        return self.ending() | receipt

    def _keep(self, identity, answer):
        self.ring = [*self.ring, (identity, answer)][-4:]
        return answer


def largest(most, fits):
    if fits(most):
        return most
    return bisect_left(range(1, int(most / STEP)), True, key=lambda steps: not fits(steps * STEP)) * STEP


def refusal(reason):
    return {"decision": "REFUSE", "refusalReason": reason}


class Actions:
    def __init__(self, books):
        self.books, self.opened = books, {}

    def recognised(self, action_id):
        action = self.opened.get(action_id)
        return action if action and self.books.now < action.forget_at else None

    def authorise(self, turn_id, name, action_id, flat, estimate):
        account = self.books.attend(name)
        if action := self.recognised(action_id):
            if (action.flat, action.estimate) != (flat, estimate):
                return refusal("DUPLICATE_ACTION")
        else:
            action = Action(self.books, turn_id, account, flat, estimate)
            if reason := self._open(action):
                return refusal(reason)
            self.opened[action_id] = action
        state = {"endedAt": timestamp(action.ended_at)} if action.ended_at else action.standing()
        return {"decision": "GRANT"} | state | action.envelope()

    def report(self, action_id, turn_id, seq, final, calls):
        action = self.recognised(action_id)
        if action is None or action.id != turn_id:
            return {"status": 404}
        self.books.attend(action.account.name)
        return action.report(seq, final, calls) | action.envelope()

    def _open(self, action):
        books, account = self.books, action.account
        units, short = action.offer(pooled(action.estimate))
        if account.barred:
            return "SERVICE_BARRED"
        if books.too_much_unbilled(account) or short - {"EXPOSURE_CAP"}:
            return "NO_HEADROOM"
        if short:
            return "EXPOSURE_CAP"
        if books.too_many_at_once(account):
            return "CONCURRENCY_LIMIT"
        books.open(action)
        if action.flat:
            action.delivered = True
            action.settle()
            action.end(None, books.now)
        else:
            action.issue(units)
        return None
