"""The tests that one record can fail by itself. Each rule yields what is wrong with it."""

import re
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from functools import reduce

from tollbook.core.money import ZERO
from tollbook.verify.reading import SCHEMA, Seen, amount, choices

Problems = Iterator[str]

_WIDE = Context(prec=1000)  # holds any sum of amounts that the schema allows
_CURRENCY = re.compile(SCHEMA["$defs"]["currency"]["pattern"])
_PROVENANCES = SCHEMA["$defs"]["component"]["properties"]["provenance"]["enum"]


def _adds_up(record: Seen) -> Problems:
    values = [amount(part.value) or ZERO for part in record.cost_components.values()]
    total = reduce(_WIDE.add, values, ZERO)
    if total != amount(record.cost_total):
        yield f"its components add up to {total:f}, and its cost_total is {record.cost_total}"


def _is_decimal(record: Seen) -> Problems:
    amounts = {name: part.value for name, part in record.cost_components.items()}
    amounts |= {"cost_total": record.cost_total, "price_charged": record.price_charged}
    amounts |= {f"the rate of {rate.from_currency}": rate.rate for rate in record.rates}
    for name, written in amounts.items():
        if isinstance(written, Decimal):
            yield f"{name} is a JSON number, which readers take as binary floating point; write a string"
        elif written is not None and amount(written) is None:
            yield f"{name} is not a decimal"
    for name in ("cost_currency", *["price_currency"] * (record.price_charged is not None)):
        if not _CURRENCY.fullmatch(str(getattr(record, name))):
            yield f"{name} is not an ISO 4217 code"


def _has_provenance(record: Seen) -> Problems:
    for name, part in record.cost_components.items():
        if part.provenance not in _PROVENANCES:
            yield f"{name} has no provenance"
        elif part.provenance == "estimated" and not part.estimation_method:
            yield f"{name} is estimated, with no estimation_method"
        elif part.provenance != "unknown" and part.value is None:
            yield f"{name} is {part.provenance}, but has no value"


def _unknown_is_not_zero(record: Seen) -> Problems:
    due = "complete"
    for name, part in record.cost_components.items():
        if part.provenance != "known":
            due = "partial"
        if part.provenance == "unknown" and amount(part.value) == 0:
            yield f"{name} is unknown, and recorded as zero"
    if record.cost_completeness not in (due, "partial"):
        yield f"its cost_completeness should be {due}"


def _has_outcome(record: Seen) -> Problems:
    if record.outcome not in choices("outcome"):
        yield "it has none of the four outcomes"
    if not isinstance(record.billable, bool):
        yield "billable is neither true nor false"
    if record.billable_reason not in choices("billable_reason"):
        yield "its billable_reason is not in the list"
    elif record.billable is False and record.billable_reason is None:
        yield "it is not billable, and gives no reason"
    elif record.billable_reason == "other" and not record.billable_note:
        yield "its reason is `other`, with no billable_note"


def _counts_attempts(record: Seen) -> Problems:
    counts = record.counters
    if counts.provider_attempts < counts.iterations:
        yield f"it has {counts.iterations} iterations in {counts.provider_attempts} provider attempts"


def _is_attributed(record: Seen) -> Problems:
    if not (record.parent_turn_id or (record.ended_at and record.outcome)):
        yield "it has a cost, but neither a parent nor an ending of its own"


def _has_another_parent(record: Seen) -> Problems:
    if record.parent_turn_id == record.turn_id:
        yield "it is its own parent"


def _names_models(record: Seen) -> Problems:
    if not record.models_used:
        yield "a model wrote output, and models_used is empty"
    if not all(served.vendor and served.model for served in record.models_used):
        yield "an entry of models_used lacks its vendor or its model"


def _rate_is_of_admission(record: Seen) -> Problems:
    for rate in record.rates:
        if not (amount(rate.rate) and rate.from_currency and rate.rate_source):
            yield "its fx lacks the rate, the currency or the source"
        if rate.to_currency != record.cost_currency:
            yield "its fx converts to another currency than that of the cost"
        if record.record_type == "turn" and rate.rate_at != (record.started_at or record.submitted_at):
            yield "fx.rate_at is not the instant of its admission"


def _refers_back(record: Seen) -> Problems:
    if record.corrects_turn_id in (None, "", record.turn_id):
        yield "it is a correction that names no other turn"
    if (amount(record.price_charged) or 0) < 0 and record.billable_reason != "correction":
        yield "it reverses a charge, and its billable_reason is not `correction`"


def _has_basis(record: Seen) -> Problems:
    if record.class_basis not in choices("class_basis"):
        yield "it has none of the three values of class_basis"


def _refusal_is_free(record: Seen) -> Problems:
    if record.billable is not False or amount(record.price_charged):
        yield "it was refused, and yet billed"
    yield from _adds_up(record)


def _only_billable_is_charged(record: Seen) -> Problems:
    charged = amount(record.price_charged) or ZERO
    if charged < 0 or (charged and record.billable is not True):
        yield f"it was charged {charged:f} with billable = {record.billable}"


def _always(record: Seen) -> bool:
    return True


def _is_turn(record: Seen) -> bool:
    return record.record_type == "turn"


# Each test, the records that it speaks of, and its rule.
RULES: tuple[tuple[str, Callable[[Seen], object], Callable[[Seen], Problems]], ...] = (
    ("T1", _always, _adds_up),
    ("T2", _always, _is_decimal),
    ("T3", _always, _has_provenance),
    ("T4", _always, _unknown_is_not_zero),
    ("T5", _always, _has_outcome),
    ("T8", _is_turn, _counts_attempts),
    ("T9", lambda record: record.cost_components, _is_attributed),
    ("T10", lambda record: record.parent_turn_id, _has_another_parent),
    ("T11", lambda record: _is_turn(record) and record.counters.output_tokens, _names_models),
    ("T12", lambda record: record.rates, _rate_is_of_admission),
    ("T13", lambda record: not _is_turn(record), _refers_back),
    ("T14", _always, _has_basis),
    ("T15", lambda record: _is_turn(record) and record.outcome == "refused", _refusal_is_free),
    ("T17", _is_turn, _only_billable_is_charged),
)
