"""The scratch instance is the real product. Break the product, and the scene that should see it fails."""

import pytest
from msgspec import structs

from tests.verify.test_ledger import FAULTS
from tollbook.core import lapse, reservation
from tollbook.core.books import Books
from tollbook.store import writer
from tollbook.verify.findings import TESTS, Findings
from tollbook.verify.suite import check_behaviour


def failed_scenes():
    findings = Findings()
    check_behaviour(findings)
    return {each.id for each in findings.verdict().tests if any(", scene " in line for line in each.examples)}


def before_writing(change):
    def plant(monkeypatch):
        def statements(books, sound=writer.statements):
            change(books)
            return sound(books)

        monkeypatch.setattr(writer, "statements", statements)

    return plant


def in_each_record(change):
    return before_writing(lambda books: [change(entry.record) for entry in books.records])


def counting(name, value):
    return in_each_record(lambda record: setattr(record.counters, name, value(record.counters)))


def asked_model(record):
    record.models_used = [structs.replace(used, model="house") for used in record.models_used]


def forget_keys(books):
    for key in list(books.bindings.changed):
        books.bindings.drop(*key)


def never_refuse(monkeypatch):
    """The gate lets everything through, as a shadow gate would, and the record still says `enforcing`."""
    from tollbook.verify import scratch

    shadow = scratch._SETTINGS.replace("[plans.scratch]", '[plans.scratch]\ngate = "shadow"')
    monkeypatch.setattr(scratch, "_SETTINGS", shadow)
    in_each_record(lambda record: setattr(record, "gate_mode", "enforcing"))(monkeypatch)


def keep_reservations(monkeypatch):
    def reserve(books, account, turn, reserved, accrued, sound=reservation._reserve):
        sound(books, account, turn, max(reserved, turn.reserved), accrued)

    monkeypatch.setattr(reservation, "_reserve", reserve)


BROKEN = {
    "T6": counting("iterations", lambda counters: counters.tool_calls + 1),
    "T7": counting("tool_calls", lambda counters: min(counters.tool_calls, 1)),
    "T8": counting("provider_attempts", lambda counters: counters.iterations),
    "T9": before_writing(lambda books: [books.spans.remove(span) for span in books.spans[:] if span.orphan]),
    "T10": in_each_record(lambda record: setattr(record, "parent_turn_id", None)),
    "T11": in_each_record(asked_model),
    "T12": lambda monkeypatch: monkeypatch.setattr(Books, "pinned", lambda books, turn: books.snapshot),
    "T13": in_each_record(lambda record: setattr(record, "corrects_turn_id", None)),
    "T15": before_writing(
        lambda books: [
            books.records.remove(each) for each in books.records[:] if each.record.outcome == "refused"
        ]
    ),
    "T18": in_each_record(lambda record: setattr(record, "envelope_breach", None)),
    "T19": before_writing(forget_keys),
    "T20": never_refuse,
    "T22": lambda monkeypatch: monkeypatch.setattr(lapse, "_lapse_overdue", lambda *_: None),
    "T23": keep_reservations,
}


@pytest.mark.parametrize("test", BROKEN)
def test_a_fault_in_the_product_fails_its_scene(monkeypatch, test):
    BROKEN[test](monkeypatch)
    assert test in failed_scenes()


def test_the_product_passes_every_scene_and_every_test_has_a_planted_fault():
    assert failed_scenes() == set()
    assert {*BROKEN, *dict(FAULTS)} >= set(TESTS)
