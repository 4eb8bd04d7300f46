"""The cost of each turn in a period. A turn's corrections and its children count once, under it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal, localcontext
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from tollbook.core.instants import NEVER
from tollbook.core.money import EXACT, ZERO, text
from tollbook.reports.distribution import Distribution
from tollbook.reports.selection import Selection
from tollbook.reports.sources import IS_REPLACED, IS_TURN
from tollbook.store.database import Database, Row

_SLICE = 20_000
_STRATUM = "gate_mode, class, outcome, terms_version"
_MEMBER = ", ".join(
    f"turns.{name}"
    for name in (
        *("turn_id", "tenant", "account", "record_type", "cost", "estimated_cost", "partial_cost"),
        *_STRATUM.split(", "),
    )
)
# Each turn that something belongs to, followed by all that does; each with the weakest span that it still has.
_FAMILIES = f"""
    WITH RECURSIVE family AS (
        SELECT turn_id AS head, 0 AS depth, {_MEMBER}
        FROM (SELECT DISTINCT belongs_to AS owner FROM turns WHERE belongs_to IS NOT NULL) AS owners
        CROSS JOIN turns WHERE turn_id = owner AND seq <= ? AND {{where}} AND {IS_TURN}
        UNION ALL
        SELECT head, depth + 1, {_MEMBER} FROM family CROSS JOIN turns
        WHERE belongs_to = family.turn_id AND turns.tenant = family.tenant AND turns.account = family.account
    )
    SELECT head, record_type, cost, estimated_cost, partial_cost,
        (SELECT max(provenance) FROM spans
            WHERE spans.turn_id = family.turn_id AND provenance <> 'known' AND NOT {IS_REPLACED}),
        {_STRATUM}
    FROM family ORDER BY head, depth
"""


class Stratum(NamedTuple):
    gate_mode: str
    turn_class: str
    outcome: str
    terms_version: int


class _Member(NamedTuple):
    record_type: str
    cost: str
    estimated: str | None
    partial: str | None
    weakest_span: str | None  # the provenance, unless all its spans are known
    stratum: Stratum


class Sample:
    def __init__(self, parts: Iterable["Sample"] = ()) -> None:
        parts = list(parts)
        self.costs: Distribution = Distribution(part.costs for part in parts)
        self.total = self.estimated = self.partial = ZERO
        self.turns_with_unknown = 0
        for part in parts:
            self.count(part.total, part.estimated, part.partial, part.turns_with_unknown)

    def count(self, total: Decimal, estimated: Decimal, partial: Decimal, turns_with_unknown: int) -> None:
        self.total = EXACT.add(self.total, total)
        self.estimated = EXACT.add(self.estimated, estimated)
        self.partial = EXACT.add(self.partial, partial)  # what is known of the unknown components
        self.turns_with_unknown += turns_with_unknown


def samples(database: Database, selection: Selection) -> dict[Stratum, Sample]:
    found: defaultdict[Stratum, Sample] = defaultdict(Sample)
    with database.reading_in_slices(), localcontext(EXACT):
        [(last,)] = database.rows("SELECT coalesce(max(seq), 0) FROM turns")
        for period in _periods(database, selection):
            where, parameters = period.where()
            for *stratum, costs, total, estimated, partial, unknown in database.rows(
                f"SELECT {_STRATUM}, string_agg(cost, ' '), decimal_sum(cost), decimal_sum(estimated_cost), "
                "decimal_sum(partial_cost), count(partial_cost) "
                f"FROM turns WHERE seq + 0 <= ? AND {where} AND {IS_TURN} GROUP BY {_STRATUM}",
                last,
                *parameters,
            ):
                sample = found[Stratum(*stratum)]
                sample.costs.add(costs)
                sample.count(Decimal(total), Decimal(estimated or 0), Decimal(partial or 0), unknown)
        where, parameters = selection.where("at + 0")
        _restate(found, database.rows(_FAMILIES.format(where=where), last, *parameters))
    return found


def _periods(database: Database, selection: Selection) -> Iterator[Selection]:
    """Short reads, so that none holds a snapshot for long or sorts on disk."""
    since = selection.since
    while since < selection.until:
        later = database.rows(f"SELECT at FROM turns WHERE at > ? ORDER BY at LIMIT 1 OFFSET {_SLICE}", since)
        until = min(later[0][0] if later else NEVER, selection.until)
        yield selection.between(since, until)
        since = until


def _restate(found: dict[Stratum, Sample], families: list[Row]) -> None:
    """Put each family's whole cost in the place of its head's own."""
    changes: defaultdict[Stratum, list[tuple[str, str]]] = defaultdict(list)
    for _, rows in groupby(families, itemgetter(0)):
        family = [_Member._make((*row[1:6], Stratum(*row[6:]))) for row in rows]
        stratum, own, whole = family[0].stratum, _cost_of(family[:1]), _cost_of(family)
        found[stratum].count(whole[0] - own[0], whole[1] - own[1], whole[2] - own[2], whole[3] - own[3])
        changes[stratum].append((text(own[0]), text(whole[0])))
    for stratum, pairs in changes.items():
        found[stratum].costs.remove(" ".join(own for own, _ in pairs))
        found[stratum].costs.add(" ".join(whole for _, whole in pairs))


def _cost_of(members: list[_Member]) -> tuple[Decimal, Decimal, Decimal, bool]:
    """In the order of `Sample.count`. After a correction, the spans say what is still not measured."""
    total = sum([Decimal(each.cost) for each in members], ZERO)
    estimated = sum([Decimal(each.estimated or 0) for each in members], ZERO)
    partial = sum([Decimal(each.partial or 0) for each in members], ZERO)
    weakest = {each.weakest_span for each in members}
    if any(each.record_type == "correction" for each in members) and "unknown" not in weakest:
        return total, min(total, estimated + partial) if "estimated" in weakest else ZERO, ZERO, False
    return total, estimated, partial, any(each.partial is not None for each in members)
