"""Where the clock goes next: mostly a little way, and often to either side of an instant that matters."""

from tests.simulation.model.terms import DAY, HOUR, MINUTE, ROLLING, SECOND, period


def next_instant(rng, books):
    kind = rng.choices(("stay", "step", "near", "far"), (50, 46, 3, 1))[0]
    if kind == "stay":
        return books.now
    if kind == "step":
        return books.now + rng.randint(
            1, rng.choices((SECOND, 15 * SECOND, 6 * MINUTE, 9 * HOUR), (40, 56, 3, 1))[0]
        )
    horizon = books.now + (21 * MINUTE if kind == "near" else rng.choice((DAY, DAY, DAY, 8 * DAY)) + HOUR)
    ahead = [at for at in (_deadlines if kind == "near" else _turnovers)(books) if books.now < at <= horizon]
    # A few minutes short of a turnover, work begins that will straddle it.
    offsets = (
        (-1, 0, 0, 1) if kind == "near" else (-1, 0, -rng.randint(1, 6 * MINUTE), -rng.randint(1, MINUTE))
    )
    return max(books.now, rng.choice(ahead) + rng.choice(offsets)) if ahead else books.now


def _deadlines(books):
    for turn in books.open_turns():
        yield turn.due_at
        if turn.backdated:
            yield turn.expires_at
    for account in books.accounts.values():
        yield from (lot.expires_at for lot in account.funds.lots)
        for at, _ in account.charges[-1:]:
            yield from (at - at % SECOND + SECOND + length for length in ROLLING.values())
    yield from _turnovers(books)


def _turnovers(books):
    for account in books.accounts.values():
        for window in ("day", "week", "month"):
            yield period(window, books.now, books.plan(account).timezone, account.anchor_day)[1]
