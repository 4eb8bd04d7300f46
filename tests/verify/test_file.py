import json

import jsonschema
import pytest

from tests.reports.workload import START, Workload, settings
from tests.support.service import Service
from tests.support.story import Story
from tollbook.core.instants import DAY
from tollbook.errors import TollbookError
from tollbook.store.sqlite import Sqlite
from tollbook.verify.file import verify_file
from tollbook.verify.reading import SCHEMA

# As another implementation might write it: no members of Tollbook's, and none that is null.
FOREIGN = {
    "record_type": "turn", "turn_id": "t1", "payer_id": "p", "class": "chat", "class_basis": "model_derived",
    "gate_mode": "absent", "submitted_at": "2027-01-02T03:04:05+01:00", "started_at": "2027-01-02T02:04:06Z",
    "ended_at": "2027-01-02T02:04:09.123456Z", "outcome": "emitted", "billable": True,
    "cost_total": "0.0300", "cost_currency": "EUR", "cost_completeness": "complete",
    "cost_components": {"guard": {"value": "1E-2", "provenance": "known"}, "retrieval": {"value": "0.02", "provenance": "known"}},
    "counters": dict.fromkeys("iterations tool_calls provider_attempts input_tokens cached_input_tokens cache_write_tokens output_tokens retrieval_legs".split(), 1.0),
    "models_used": [{"vendor": "v", "model": "m", "route": "r"}], "record_version": "0.2",
}  # fmt: skip
LINE = json.dumps(FOREIGN)


def verdict_on(tmp_path, content):
    (tmp_path / "f.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    return verify_file(tmp_path / "f.jsonl", DAY)


def having(status, verdict):
    return [each.id for each in (verdict.form, *verdict.tests) if each.status == status]


def test_an_export_fits_the_schema_and_passes_what_a_file_can_decide(tmp_path):
    story = Story(Sqlite(tmp_path / "ledger.db"), settings(), START)
    Workload(story, 7).run()
    cli, records = Service(tmp_path), story.rows("turns")
    schema = json.loads(cli.cli("verify", "--schema"))
    jsonschema.Draft202012Validator.check_schema(schema)
    for record in (FOREIGN, *records):
        jsonschema.Draft202012Validator(schema).validate(record)
    verdict = verdict_on(tmp_path, "\n".join(map(json.dumps, records)))
    assert having("pass", verdict) == ["form", "T1", "T2", "T3", "T4", "T5", "T14"]
    assert (verdict.passed, verdict.level, verdict.at_most, len(having("undecided", verdict))) == (
        True,
        None,
        3,
        18,
    )
    assert "A file cannot decide T6, T7" in cli.cli("verify", tmp_path / "f.jsonl")
    assert not cli.home.exists()


@pytest.mark.parametrize(
    ("change", "test"),
    [
        ({"cost_total": 0.03}, "T2"),
        ({"price_charged": "1"}, "T2"),
        (
            {
                "cost_components": {"guard": {"value": "0.03", "provenance": "estimated"}},
                "cost_completeness": "partial",
            },
            "T3",
        ),
        (
            {
                "cost_components": {"guard": {"value": "0", "provenance": "unknown"}},
                "cost_total": "0",
                "cost_completeness": "partial",
            },
            "T4",
        ),
        ({"billable": False}, "T5"),
        ({"outcome": ["emitted", "failed"]}, "T5"),
        ({"record_type": "correction"}, "T13"),
        ({"class_basis": ""}, "T14"),
        ({"counters": {}}, "form"),
        ({"counters": FOREIGN["counters"] | {"iterations": "NaN"}}, "form"),
        ({"turn_id": 7}, "form"),
    ],
)
def test_the_schema_and_the_tests_reject_the_same_record(tmp_path, change, test):
    record = FOREIGN | {"turn_id": "t2"} | change
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(record)
    verdict = verdict_on(tmp_path, f"{LINE}\n{json.dumps(record)}")
    assert (having("fail", verdict), verdict.level) == ([test], 0)


def test_no_value_in_any_member_stops_the_run(tmp_path):
    odd = [
        None,
        1e300,
        -(10**30),
        "",
        "NaN",
        "1e999999999",
        "0001-01-01T00:00:00+23:00",
        [],
        [None],
        {},
        {"x": None},
    ]
    names = [
        *FOREIGN,
        "fx",
        "price_charged",
        "billable_reason",
        "parent_turn_id",
        "idempotency_key",
        "tenant",
    ]
    lines = [json.dumps(FOREIGN | {name: value}) for name in names for value in odd]
    lines += ["[]", "7", "{", LINE[:-1] + ', "outcome": "failed"}', LINE.replace("t1", r"\ud800")]
    verdict = verdict_on(tmp_path, "\n".join(lines))
    assert verdict.records == len(lines) and not verdict.passed


def test_a_key_may_come_again_after_its_window(tmp_path):
    def keyed(turn_id, day):
        times = dict.fromkeys(("submitted_at", "started_at", "ended_at"), f"2027-01-0{day}T00:00:00Z")
        return json.dumps(FOREIGN | times | {"turn_id": turn_id, "idempotency_key": "k"}) + "\n"

    assert verdict_on(tmp_path, keyed("a", 1) + keyed("b", 2)).passed
    assert having("fail", verdict_on(tmp_path, keyed("a", 1) + keyed("b", 1))) == ["T19"]


def test_a_failure_names_its_line_and_cannot_steer_the_terminal(tmp_path):
    verdict_on(
        tmp_path, f"\ufeff{LINE}\r\n\r\n" + json.dumps(FOREIGN | {"turn_id": "t2", "cost_total": "\x1b[2J"})
    )
    done = Service(tmp_path).run("verify", tmp_path / "f.jsonl")
    assert done.returncode == 1 and "line 3: its components add up to 0.03" in done.stdout
    assert "\x1b" not in done.stdout and "No level reached" in done.stdout


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("", "no records"),
        (json.dumps(FOREIGN, indent=1), "not JSON Lines"),
        (f"[{LINE}]", "not JSON Lines"),
        (LINE.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_of_another_kind_says_so(tmp_path, content, named):
    with pytest.raises(TollbookError, match=named):
        verdict_on(tmp_path, content)
