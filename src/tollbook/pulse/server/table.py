"""The state table of Pulse 3.5, for an Action that has opened. In each state the first row that matches applies.

An overdue Action has lapsed before any row is tried. State NONE is `Authorising.open`.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from tollbook.pulse.server.authorise import Authorising, acknowledge, present_again
from tollbook.pulse.server.opened import Opened
from tollbook.pulse.server.report import Reporting
from tollbook.pulse.wire import Decision, Directive, RefusalReason

Input = TypeVar("Input")
Outcome = TypeVar("Outcome")


class Row(NamedTuple, Generic[Input, Outcome]):
    name: str
    matches: Callable[[Input], object]
    outcome: Callable[[Input], Outcome]


class Repeat(NamedTuple):
    """An Authorise for an id that has opened."""

    request: Authorising
    opened: Opened


def _same_identity(repeat: Repeat) -> bool:
    return repeat.request.parsed.identity == repeat.opened.action.identity


def _duplicate(repeat: Repeat) -> Decision:
    return repeat.request.refuse(RefusalReason.DUPLICATE_ACTION)


def _always(_: object) -> bool:
    return True


LIVE_AUTHORISE: tuple[Row[Repeat, Decision], ...] = (
    Row("LIVE 1: the same Authorise", _same_identity, lambda repeat: present_again(repeat.opened)),
    Row("LIVE 2: another Authorise", _always, _duplicate),
)
LIVE_REPORT: tuple[Row[Reporting, Directive], ...] = (
    Row("LIVE 3: a retained identity", lambda r: r.retained, Reporting.replay),
    Row("LIVE 4: final, on any grant", lambda r: r.request.final, Reporting.close),
    Row("LIVE 5: on the current grant", lambda r: r.grant_id == r.opened.action.grant_id, Reporting.cycle),
    Row("LIVE 6: on an older grant", _always, Reporting.converge),
)
ENDED_AUTHORISE: tuple[Row[Repeat, Decision], ...] = (
    Row("ENDED 1: the same Authorise", _same_identity, lambda repeat: acknowledge(repeat.opened)),
    Row("ENDED 2: another Authorise", _always, _duplicate),
)
ENDED_REPORT: tuple[Row[Reporting, Directive], ...] = (
    Row("ENDED 3: a retained identity", lambda r: r.retained, Reporting.replay),
    Row("ENDED 4: on a flat Action", lambda r: r.opened.is_flat, Reporting.ignore),
    Row("ENDED 5: it raises the meter", lambda r: any(r.grown.values()), Reporting.adjust),
    Row("ENDED 6: any other", _always, Reporting.repeat_ending),
)


def apply(rows: tuple[Row[Input, Outcome], ...], given: Input) -> Outcome:
    for row in rows[:-1]:
        if row.matches(given):
            return row.outcome(given)
    return rows[-1].outcome(given)  # the last row of each state matches always
