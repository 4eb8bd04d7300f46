"""The gateway's rules: fit a call to the money, hold it or make it wait, and settle it once."""

from bisect import bisect_left
from decimal import Decimal

from tests.simulation.model.books import Hold, Turn
from tests.simulation.model.terms import IDLE, MAX_RUNTIME, MIN_OUTPUT, MINUTE, VALIDITY, WAIT, ZERO

TOKEN = Decimal("0.01")
REFUSED = {"answer": "Refusal"}


class GatewayTurn(Turn):
    backdated = False

    def __init__(self, books, turn_id, account):
        plan = books.plan(account)
        super().__init__(turn_id, account, plan, plan.call, books.now)
        self.books, self.shadow, self.idle_at, self.lost = books, plan.shadow, 0, set()
        self.closing = False

    @property
    def due_at(self):
        return min((hold.expires_at for hold in self.holds.values()), default=self.idle_at)

    def lapse(self):
        for call_id, hold in list(self.holds.items()):
            if hold.expires_at <= self.books.now:
                self.lost.add(call_id)
                self.books.count_unbilled(self, self.holds.pop(call_id).if_lost)
                self.idle_at = self.books.now + IDLE
        self.books.settle(self)
        self.end_if_done()

    def close(self):
        self.closing = True
        if self in self.account.turns:
            self.end_if_done()

    def stop(self):
        self.close()
        return REFUSED

    def end_if_done(self):
        if not self.holds and (self.closing or self.idle_at <= self.books.now):
            self.books.end(self, self.books.now)

    def fits_now(self, cost, rooms):
        price = self.worst_case(cost=cost)
        more = price - self.uncollected - self.reserved
        return price <= self.price.ceiling and all(more <= max(ZERO, room.free) for room in rooms)

    def fits_alone(self, cost, rooms):
        """Whether it would fit if the other calls in flight cost nothing."""
        price = self.price.uncapped(ZERO, self.cost + cost)
        more = price - self.uncollected - self.accrued
        return price <= self.price.ceiling and all(more <= max(ZERO, room.free + room.held) for room in rooms)


class Calls:
    def __init__(self, books):
        self.books, self.named, self.turn_of = books, {}, {}

    def admit(self, call_id, name, task, ends, cap, input_bound, input_guess, asked_at):
        """Input is counted in tokens that cost something."""
        books, account = self.books, self.books.attend(name)
        turn = self._joined(account, task) or GatewayTurn(books, call_id, account)
        if account.barred or books.now >= turn.started_at + MAX_RUNTIME:
            return turn.stop()
        if not turn.shadow:
            rooms = books.rooms_of(turn)
            cap = self._fit(turn, rooms, cap, input_bound)
            if cap is None or books.too_much_unbilled(account):
                return turn.stop()
            if books.too_many_at_once(account) or not turn.fits_now((input_bound + cap) * TOKEN, rooms):
                return self._wait(turn, ends, asked_at)
        if turn not in account.turns:
            books.open(turn)
            if not ends:
                self.named[name, task] = turn
        self.turn_of[call_id], turn.closing, turn.idle_at = turn, ends, books.now + IDLE
        hold = Hold(books.now + VALIDITY, cost=(input_bound + cap) * TOKEN, if_lost=input_guess * TOKEN)
        books.hold(turn, call_id, hold)
        return {"answer": "Admission", "cap": cap, "expires_at": hold.expires_at}

    def renew(self, call_id):
        if hold := self.turn_of[call_id].holds.get(call_id):
            hold.expires_at = self.books.now + VALIDITY

    def settle(self, call_id, status, tokens):
        books, turn = self.books, self.turn_of[call_id]
        self.renew(call_id)  # a call that is overdue, but brings its usage before anyone notices, is not lost
        books.attend(turn.account.name)
        hold = turn.holds.pop(call_id, None)
        if hold is None and call_id not in turn.lost:
            return
        turn.lost.discard(call_id)
        if status == "delivered":
            turn.delivered = True
            turn.cost += tokens * TOKEN
        elif hold and status in ("lost", "undelivered"):
            books.count_unbilled(turn, tokens * TOKEN or hold.if_lost)
        if turn.ended_at is None:
            turn.idle_at = books.now + IDLE
            books.settle(turn)
            turn.end_if_done()
        else:
            books.correct(turn)

    def _joined(self, account, task):
        turn, plan = self.named.get((account.name, task)), self.books.plan(account)
        if turn not in account.turns or turn.closing:
            return None
        if (turn.groups, turn.shadow, turn.unlimited) != (account.groups, plan.shadow, plan.unlimited):
            turn.close()
            return None
        return turn

    def _fit(self, turn, rooms, cap, input_bound):
        if turn.fits_now((input_bound + cap) * TOKEN, rooms):
            return cap
        caps = range(cap, min(cap, MIN_OUTPUT) - 1, -1)
        best = bisect_left(caps, True, key=lambda cap: turn.fits_alone((input_bound + cap) * TOKEN, rooms))
        return caps[best] if best < len(caps) else None

    def _wait(self, turn, ends, asked_at):
        if self.books.now < asked_at + WAIT:
            return {"answer": "Wait"}
        turn.idle_at = max(turn.idle_at, self.books.now + MINUTE)  # it stays open for a repeat
        return turn.stop() if ends else REFUSED
