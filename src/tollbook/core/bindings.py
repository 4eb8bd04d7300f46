"""The names by which a later call finds a turn. All of them are scoped to the turn's account."""

from collections.abc import Iterator, Sequence

import msgspec

from tollbook.core.books import Books
from tollbook.core.instants import DAY
from tollbook.core.record import Record
from tollbook.core.turn import Binding, Turn

IDEMPOTENCY_WINDOW = DAY
_MOST_AWAITED = 256  # names for one turn
_MOST_NAMESAKES = 64  # turns for one name
_STOPPED = "stopped"

task = "turn:{}".format
tool_call = "call:{}".format
request_body = "body:{}".format
idempotency_key = "key:{}".format


def bind(books: Books, turn: Turn, name: str, now: int) -> None:
    """For as long as the turn could live."""
    rules = books.pinned(turn).turn_class(turn.turn_class)
    earlier = [other.id for other in turns_called(books, turn.account, name) if other.id != turn.id]
    forget_at = now + rules.max_runtime_ms + rules.validity_ms + rules.idle_ms
    books.bindings.put(Binding(turn.id, forget_at, earlier[-_MOST_NAMESAKES:]), turn.account, name)


def bind_stopped(books: Books, turn: Turn, now: int) -> None:
    """A loop that names the turn by its id must not simply go on in a new one."""
    books.bindings.put(Binding(turn.id, now + DAY, detail=_STOPPED), turn.account, task(turn.id))


def was_stopped(books: Books, account: str, name: str) -> bool:
    bound = books.bindings.get(account, task(name))
    return bound is not None and bound.detail == _STOPPED


def turns_called(books: Books, account: str, name: str) -> Iterator[Turn]:
    """The turns of that name that can take another call, oldest first."""
    if bound := books.bindings.get(account, name):
        for turn_id in (*bound.earlier, bound.turn_id):
            turn = books.open_turns.get(account, turn_id)
            if turn and not turn.closing:
                yield turn


def expect(books: Books, turn: Turn, names: Sequence[str], now: int) -> None:
    """A call that brings one of these names continues the turn."""
    turn.awaits = [*turn.awaits, *names][-_MOST_AWAITED:]
    for name in names[-_MOST_AWAITED:]:
        if not name.startswith(idempotency_key("")):  # a key has its own binding, which outlives the turn
            bind(books, turn, name, now)


def bind_key(books: Books, turn: Turn, key: str, now: int) -> None:
    forget_at = turn.keys.setdefault(key, now + IDEMPOTENCY_WINDOW)
    books.bindings.put(Binding(turn.id, forget_at), turn.account, idempotency_key(key))


def keep_record(books: Books, turn: Turn, record: Record, ended_at: int) -> None:
    """A replayed idempotency key is answered with its turn's record (T19)."""
    if turn.keys:
        detail = msgspec.to_builtins(record)
        for key, forget_at in turn.keys.items():
            if forget_at > ended_at:
                books.bindings.put(
                    Binding(turn.id, forget_at, detail=detail), turn.account, idempotency_key(key)
                )
