"""Turns that the operator's own back end runs: open one, hold before a paid step, and end it. All may be repeated."""

from decimal import Decimal

from msgspec import Struct

from tollbook.core import bindings, history, life, limits, reservation, steps
from tollbook.core.account import Account
from tollbook.core.admit import Admission, AdmitCall, pin_price
from tollbook.core.books import Books, Wait
from tollbook.core.fit import Budget
from tollbook.core.lapse import current_account, current_or_new_account, end_if_done
from tollbook.core.money import ZERO, text
from tollbook.core.permit import no_account
from tollbook.core.price import Price
from tollbook.core.record import Record
from tollbook.core.refusal import Cause, Refusal
from tollbook.core.sizing import busy, line_to_join, short_of
from tollbook.core.steps import Step
from tollbook.core.turn import Ending, Hold, Labels, SpanKind, Turn
from tollbook.core.upkeep import ReleaseUnsent
from tollbook.errors import TollbookError

MOST_STEPS = 5000  # in one turn
DONE = -1  # in `Turn.steps`, where a step that is only held has its output cap
_ANY_COST = Decimal("1e-9")


class TurnView(Struct):
    turn_id: str
    account: str
    state: str  # open, ending or ended
    accrued: str = "0"
    held: str = "0"
    record: Record | None = None
    corrections: list[Record] = []
    replayed: bool = False


class TurnOver(TollbookError):
    """The turn admits nothing more."""


def view(books: Books, account: str, turn_id: str) -> TurnView:
    name = account.partition("/")[2]
    if turn := books.open_turns.get(account, turn_id):
        state = "ending" if turn.closing else "open"
        return TurnView(turn_id, name, state, text(turn.accrued), text(turn.reserved - turn.accrued))
    record, *corrections = [record for record, _ in history.records_of(books, account, turn_id)]
    return TurnView(turn_id, name, "ended", record=record, corrections=corrections)


class ShowTurn(Struct):
    account: str
    turn_id: str

    def decide(self, books: Books, now: int) -> TurnView:
        current_account(books, self.account, now)
        return view(books, self.account, self.turn_id)


class OpenTurn(Struct):
    id: str
    account: str
    turn_class: str
    labels: Labels
    submitted_at: int
    estimate: Decimal = ZERO  # the least cost that the account must be able to afford
    spent: list[Step] = []  # before admission: these are the turn's, even if it is refused (4.3)
    unbilled: str | None = None  # why the payer is not to be charged

    def decide(self, books: Books, now: int) -> TurnView | Refusal:
        account = current_or_new_account(books, self.account, now)
        key = self.labels.idempotency_key
        bound = books.bindings.get(self.account, bindings.idempotency_key(key)) if key else None
        if bound and now < bound.forget_at:
            return self._replay(books, bound.turn_id)

        turn = Turn(
            self.id,
            self.account,
            self.turn_class,
            books.snapshot.version,
            min(now, self.submitted_at),
            labels=self.labels,
        )
        for step in {step.id: step for step in self.spent}.values():
            cost = steps.count_step(books, turn, step, steps.span_of(books, turn, turn, step, now, now))
            turn.billable_cost += ZERO if step.failed else cost
            turn.steps[step.id] = DONE
        if key:
            bindings.bind_key(books, turn, key, now)
        refusal = self._check(books, account, turn, now) if account else no_account(self.account)
        if refusal and not (turn.shadow and refusal.cause is not Cause.BARRED):
            turn.billable_cost = ZERO
            life.stop(books, account, turn, refusal, now)
            bindings.keep_record(books, turn)
            return refusal
        assert account is not None
        turn.would_refuse = refusal.cause if refusal else None
        life.admit(books, account, turn, now)
        turn.named = True
        _touch(books, account, turn, now)
        return view(books, account.id, turn.id)

    def _check(self, books: Books, account: Account, turn: Turn, now: int) -> Refusal | None:
        if refusal := pin_price(books, account, turn, now):
            return refusal
        if account.barred:
            return _barred(account)
        if self.unbilled:
            turn.price, turn.declared = Price(), (None, self.unbilled)
        elif refusal := limits.check_unbilled(books, account, now):
            return refusal
        return short_of(
            books, account, _budget(books, account, turn, now), max(self.estimate, _ANY_COST)
        ) or (limits.check_velocity(books, account, now))

    def _replay(self, books: Books, turn_id: str) -> TurnView | Refusal:
        earlier = view(books, self.account, turn_id)
        earlier.replayed = True
        if earlier.record and earlier.record.started_at is None:
            cause = next((cause for cause in Cause if cause == earlier.record.stop_reason), Cause.POLICY)
            return Refusal(cause, "This idempotency key belongs to a turn that was refused.", turn_id=turn_id)
        return earlier


class Held(Struct):
    hold_id: str
    expires_at: int
    cap: int = 0  # for a model call
    most_uses: int = 0


class HoldStep(Struct):
    """Reserve for a step that has not run yet. Sending it again renews it."""

    ticket: str
    account: str
    turn_id: str
    step_id: str
    submitted_at: int
    kind: SpanKind
    name: str | None = None
    cost: Decimal = ZERO
    currency: str | None = None
    call: AdmitCall | None = None  # a model call is bounded and fitted as the gateway's are
    ttl_ms: int | None = None
    wait_ms: int | None = None

    def decide(self, books: Books, now: int) -> Held | Refusal | Wait:
        account = current_account(books, self.account, now)
        turn = books.open_turns.get(self.account, self.turn_id)
        if account is None or turn is None or turn.metered:
            raise TurnOver("This turn has ended, or is a Pulse Action, whose only hold is its grant.")
        hold_id = steps.span_id(turn, self.step_id)
        if hold_id not in turn.holds:
            if self.step_id in turn.steps:
                raise TurnOver(f"The step {self.step_id!r} is over. Give the next one another id.")
            if turn.closing:
                raise TurnOver("This turn is ending, and admits nothing more.")
            check_room_for_step(turn)
            answer = self._hold_call(books, turn, now) if self.call else self._hold(books, account, turn, now)
            if answer is not None:
                return answer
        hold, rules = turn.holds[hold_id], books.pinned(turn).turn_class(turn.turn_class)
        hold.kind, hold.name, hold.deferred = self.kind, self.name, True
        last_moment = (turn.started_at or now) + rules.max_runtime_ms + rules.validity_ms
        hold.expires_at = min(last_moment, now + (self.ttl_ms or rules.validity_ms))
        _touch(books, account, turn, now)
        return Held(self.step_id, hold.expires_at, turn.steps[self.step_id], hold.most_uses)

    def _hold(self, books: Books, account: Account, turn: Turn, now: int) -> Refusal | Wait | None:
        snapshot, budget = books.pinned(turn), _budget(books, account, turn, now)
        rules = snapshot.turn_class(turn.turn_class)
        cost = self.cost * steps.exchange_rate(snapshot, turn, self.currency)
        if account.barred:
            return _stop(books, account, turn, _barred(account), now)
        if now >= (turn.started_at or now) + rules.max_runtime_ms:
            life.note_breach(turn, "max_runtime")
            return _stop(
                books, account, turn, Refusal(Cause.ENVELOPE, "This turn has passed its max_runtime."), now
            )
        refusal = (limits.check_unbilled(books, account, now) if cost else None) or short_of(
            books, account, budget, cost
        )
        if turn.shadow:
            turn.would_refuse = refusal.cause if refusal else turn.would_refuse
        elif refusal:
            return _stop(books, account, turn, refusal, now)
        elif owner := line_to_join(books, account, turn, self.ticket, cost, budget.blocker(cost)):
            until = self.submitted_at + (
                rules.wait_ms if self.wait_ms is None else min(self.wait_ms, rules.wait_ms)
            )
            return Wait(owner, until) if now < until else busy(books, account, budget, owner)
        reservation.place_hold(
            books, account, turn, steps.span_id(turn, self.step_id), Hold(now, now, cost, if_lost=cost)
        )
        turn.steps[self.step_id] = 0
        return None

    def _hold_call(self, books: Books, turn: Turn, now: int) -> Refusal | Wait | None:
        assert self.call is not None
        self.call.turn_class = turn.turn_class
        answer = self.call.decide(books, now)
        if isinstance(answer, Refusal | Wait):
            return answer
        assert isinstance(answer, Admission)
        if answer.turn_id != turn.id:
            ReleaseUnsent(self.account, answer.turn_id, self.call.id).decide(books, now)
            return Refusal(Cause.POLICY, "The account's terms changed, which ended this turn. Open another.")
        hold = turn.holds[steps.span_id(turn, self.step_id)] = turn.holds.pop(self.call.id)
        hold.most_uses, turn.steps[self.step_id] = answer.most_uses, answer.cap
        return None


class EndTurn(Struct):
    """The first word on a turn's outcome stands. It is recorded once its last hold resolves."""

    account: str
    turn_id: str
    outcome: str = "emitted"
    unbilled: str | None = None

    def decide(self, books: Books, now: int) -> TurnView:
        account = current_account(books, self.account, now)
        turn = books.open_turns.get(self.account, self.turn_id)
        if turn and turn.metered:
            raise TurnOver("A Pulse Action is ended by its gateway's final Report.")
        if account and turn and not turn.closing:
            unbilled = self.unbilled or (turn.declared and turn.declared[1]) or _NOT_BILLED.get(self.outcome)
            turn.ending, turn.closing = Ending.CLOSED, True
            turn.declared = None if self.outcome == "emitted" and not unbilled else (self.outcome, unbilled)
            if self.outcome == "refused":
                turn.stop_reason = "guard"
            if unbilled in _FREE_BY_FAILURE:
                reservation.count_unbilled(books, account, turn, turn.billable_cost, now)
            end_if_done(books, account, turn, now)
        return view(books, self.account, self.turn_id)


_NOT_BILLED = {"failed": "failed_system", "refused": "refused_policy"}
_FREE_BY_FAILURE = ("failed_system", "refused_policy")


def check_room_for_step(turn: Turn) -> None:
    if len(turn.steps) >= MOST_STEPS:
        raise TollbookError(f"A turn has at most {MOST_STEPS} steps. End it, and open another.")


def _touch(books: Books, account: Account, turn: Turn, now: int) -> None:
    rules = books.pinned(turn).turn_class(turn.turn_class)
    turn.idle_at = now + rules.idle_ms
    life.keep_open(books, account, turn)


def _budget(books: Books, account: Account, turn: Turn, now: int) -> Budget:
    gauges = limits.gauges(books, account, turn.groups, turn.unlimited, now)
    return Budget(turn, gauges, books.pinned(turn).turn_class(turn.turn_class).max_cost)


def _barred(account: Account) -> Refusal:
    return Refusal(Cause.BARRED, f"The account {account.name} is barred.")


def _stop(books: Books, account: Account, turn: Turn, refusal: Refusal, now: int) -> Refusal:
    life.stop(books, account, turn, refusal, now)
    bindings.keep_record(books, turn)
    return refusal
