"""Adding the steps that a back end reports to their turn, whether it is open, has ended, or does not exist."""

from msgspec import Struct

from tollbook.core import history, life, metered, reservation, steps
from tollbook.core.account import Account
from tollbook.core.backend import DONE, TurnOver, TurnView, check_room_for_step, view
from tollbook.core.books import Books
from tollbook.core.entries import Span
from tollbook.core.instants import DAY
from tollbook.core.lapse import current_account, end_if_done
from tollbook.core.money import ZERO
from tollbook.core.steps import Step
from tollbook.core.terms import DEFAULT
from tollbook.core.turn import Binding, Ending, Turn
from tollbook.errors import TollbookError


class AddSteps(Struct):
    """A step settles the hold of the same id. One that was added before is passed over."""

    account: str
    turn_id: str
    steps: list[Step]

    def decide(self, books: Books, now: int) -> TurnView:
        account = current_account(books, self.account, now)
        if account is None:
            raise TurnOver("This turn was refused for want of an account, so nothing can be added to it.")
        if turn := books.open_turns.get(self.account, self.turn_id):
            self._while_open(books, account, turn, now)
        elif turn := history.ended_turn(books, account, self.turn_id):
            self._afterwards(books, account, turn, now)
        return view(books, self.account, self.turn_id)

    def _while_open(self, books: Books, account: Account, turn: Turn, now: int) -> None:
        for step in self._new(turn):
            if step.replaces:
                raise TurnOver("A span can be restated once its turn has ended.")
            _add(books, account, turn, turn, step, now)
        if turn.metered:
            life.keep_open(books, account, turn)
            return
        turn.idle_at = max(turn.idle_at, now + books.pinned(turn).turn_class(turn.turn_class).idle_ms)
        reservation.settle(books, account, turn, now)
        end_if_done(books, account, turn, now)

    def _afterwards(self, books: Books, account: Account, turn: Turn, now: int) -> None:
        late, reason = life.late_work(turn), None
        for step in self._new(turn):
            if step.replaces:
                _restate(books, turn, late, step, now)
            elif (
                not books.source.span(account.id, steps.span_id(turn, step.id))
                or steps.span_id(turn, step.id) in turn.lost
            ):
                if turn.metered and step.kind == "model" and not turn.routes:
                    _withdraw_estimates(books, turn, late, now)
                _add(books, account, turn, late, step, now)
            else:
                continue
            reason = reason or ("provider_figure" if step.replaces else "late_usage")
        if reason:
            turn.routes += [route for route in late.routes if route not in turn.routes]
            turn.forget_at = max(turn.forget_at, now + life.LATE_WINDOW)
            life.correct(books, account, turn, late, now, reason)

    def _new(self, turn: Turn) -> list[Step]:
        new = []
        for step in self.steps:
            if turn.steps.get(step.id) != DONE:
                if step.id not in turn.steps:
                    check_room_for_step(turn)
                turn.steps[step.id] = DONE
                new.append(step)
        return new


def _add(books: Books, account: Account, turn: Turn, counted_in: Turn, step: Step, now: int) -> None:
    span_id = steps.span_id(turn, step.id)
    hold = reservation.lift_hold(books, account, turn, span_id) if span_id in turn.holds else None
    span = steps.span_of(books, turn, counted_in, step, hold.started_at if hold else now, now)
    if span_id in turn.lost:
        turn.lost.remove(span_id)
        span.id, span.corrects = f"{span_id}~1", span_id
    cost = steps.count_step(books, counted_in, step, span)
    if turn.labels.action_id:
        return  # an Action is priced on its own meter
    if step.failed:
        reservation.count_unbilled(books, account, turn, cost or (hold.if_lost if hold else ZERO), now)
        return
    turn.delivered = True
    life.raise_meter(turn, counted_in, ZERO, cost)
    if counted_in is turn and turn.ending is not Ending.STOPPED:
        turn.ending = Ending.CLOSED


def _restate(books: Books, turn: Turn, late: Turn, step: Step, now: int) -> None:
    named = step.replaces or ""
    old = history.current_span(books, turn.account, steps.span_id(turn, named))
    old = old or history.current_span(books, turn.account, named)
    if old is None or old.turn_id != turn.id:
        raise TollbookError(f"This turn has no span {named!r} to replace.")
    step.kind = old.kind
    new = steps.span_of(books, turn, late, step, old.started_at, old.ended_at)
    new.route, new.name, new.status = new.route or old.route, old.name, old.status
    new.response_id = new.response_id or old.response_id
    if not step.usages:
        new.tokens = old.tokens
    history.restate(books, turn, late, old, new)


def _withdraw_estimates(books: Books, turn: Turn, late: Turn, now: int) -> None:
    """An Action's first real model span takes the place of what its meter was estimated to cost."""
    for span_id in metered.span_ids(turn):
        if old := books.source.span(turn.account, span_id):
            new = Span("", turn, 0, old.ended_at, None, old.status, {}, old.tokens, kind="meter")
            history.restate(books, turn, late, old, new)


class AddOrphans(Struct):
    """Steps for a turn that does not exist. They are reported, charged to nobody, and never a turn (3.4)."""

    account: str
    claimed_turn: str
    steps: list[Step]

    def decide(self, books: Books, now: int) -> None:
        nobody = Turn(self.claimed_turn, self.account, DEFAULT, books.snapshot.version, now)
        for step in self.steps:
            name = f"orphan:{steps.span_id(nobody, step.id)}"
            if not books.bindings.get(self.account, name):
                books.bindings.put(Binding("", now + DAY), self.account, name)
                span = steps.span_of(books, nobody, nobody, step, now, now)
                span.orphan = True
                books.spans.append(span)
