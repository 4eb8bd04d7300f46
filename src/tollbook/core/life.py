"""A turn's life: drafted, admitted or refused, ended and recorded; and corrected, if more arrives."""

from decimal import Decimal
from zoneinfo import ZoneInfo

from msgspec import structs

from tollbook.core import limits, outcomes, reservation
from tollbook.core.account import Account
from tollbook.core.books import Books
from tollbook.core.cost import UNKNOWN_INFERENCE, add_cost
from tollbook.core.entries import Span
from tollbook.core.instants import local
from tollbook.core.metered import Growth, call_spans
from tollbook.core.money import ZERO
from tollbook.core.price import Price
from tollbook.core.record import write_record
from tollbook.core.refusal import Refusal
from tollbook.core.turn import Breach, Ending, Turn
from tollbook.core.usage import Tokens


def pin_terms(books: Books, account: Account, turn: Turn, price: Price, now: int) -> None:
    """Fix what a turn will be charged under, for its whole life."""
    plan = books.snapshot.terms.plans[account.plan]
    if price.bands:
        price, turn.band = price.at(local(now, ZoneInfo(books.snapshot.zone(plan))).time())
    turn.plan, turn.price, turn.groups = account.plan, price, account.groups
    turn.unlimited = plan.allowance == "unlimited"


def admit(books: Books, account: Account, turn: Turn, now: int) -> None:
    turn.started_at = now
    limits.count_start(books, account, now)


def keep_open(books: Books, account: Account, turn: Turn) -> None:
    books.open_turns.put(turn, account.id, turn.id)
    account.due_at = min(account.due_at, turn.due_at)
    books.accounts.put(account, account.id)


def add_span(books: Books, turn: Turn, span: Span) -> None:
    """Count one attempt in its turn, whoever pays for it."""
    books.spans.append(span)
    add_cost(turn.cost, span.cost)
    turn.tokens = span.tokens if turn.tokens is None else turn.tokens + span.tokens


def add_call_spans(books: Books, turn: Turn, counted_in: Turn, calls: Growth, at: int) -> None:
    """A metered turn's Calls keep growing until it ends, so their spans are written only then."""
    spans = call_spans(turn, counted_in, books.pinned(turn).turn_class(turn.turn_class), calls, at)
    for span in spans:
        add_span(books, counted_in, span)
    if counted_in is turn:
        turn.iterations += len(spans)
        turn.attempts += len(spans)


def deliver_flat(books: Books, turn: Turn, now: int) -> None:
    """Flat work is paid for at admission and never reported, so its cost stays unknown."""
    turn.delivered = True
    add_span(
        books, turn, Span(f"{turn.id}-1", turn, now, now, None, "delivered", UNKNOWN_INFERENCE, Tokens())
    )


def note_breach(turn: Turn, limit: str) -> None:
    turn.breach = Breach(limit, "truncate" if turn.delivered else "refuse")


def stop(books: Books, account: Account | None, turn: Turn, refusal: Refusal, now: int) -> Refusal:
    """Refuse a new turn, or cut an open one short."""
    turn.ending, turn.refusal, turn.closing = Ending.STOPPED, refusal.cause, True
    turn.stop_reason = turn.stop_reason or refusal.cause.value
    if account and turn.holds:
        keep_open(books, account, turn)
    else:
        end(books, account, turn, now)
    refusal.turn_id = turn.id
    return refusal


def end(books: Books, account: Account | None, turn: Turn, at: int) -> None:
    """Move the balance and write the record, in this one transaction (T24)."""
    outcomes.count(books.outcomes, turn, at)
    if turn.metered:
        add_call_spans(books, turn, turn, turn.metered.calls, at)
    turn.ended_at = at
    revenue = ZERO
    if account and turn.started_at is not None:
        revenue = reservation.resolve(books, account, turn, at)
        books.open_turns.drop(account.id, turn.id)
    if turn.forget_at > at:
        books.ended_turns.put(turn, turn.account, turn.id)
    books.records.append(write_record(books.pinned(turn), turn, books.transaction_id, at, revenue))


def late_work(turn: Turn) -> Turn:
    """An empty copy of an ended turn, to collect what arrives after its record."""
    return structs.replace(
        turn,
        id=f"{turn.id}-c{turn.corrections + 1}",
        cost={},
        tokens=None,
        routes=[],
        iterations=0,
        tool_calls=0,
        attempts=0,
        breach=None,
    )


def correct(books: Books, account: Account, turn: Turn, late: Turn, now: int) -> Decimal:
    """Charge for an ended turn's meter, which has grown, and record the difference (Turn Accounting 6.4).

    Returns what funds and limits kept from being charged.
    """
    price = turn.price.of(turn.units, turn.billable_cost) if turn.delivered else ZERO
    owed = price - turn.accrued - turn.uncollected
    late.accrued = min(owed, limits.room_for(books, account, turn, now))
    late.uncollected = owed - late.accrued
    late.delivered = turn.delivered
    revenue = reservation.charge(books, account, late, late.accrued, "correction", now)
    reservation.write_off(books, account, turn, late.uncollected, now)
    turn.accrued += late.accrued
    turn.corrections += 1
    books.ended_turns.put(turn, account.id, turn.id)

    entry = write_record(books.pinned(turn), late, books.transaction_id, now, revenue)
    entry.record.record_type, entry.record.corrects_turn_id = "correction", turn.id
    entry.record.idempotency_key = None
    books.records.append(entry)
    return late.uncollected
