"""Each row of the state table, and both sides of each time boundary."""

import pytest

from tests.pulse.desk import Desk, ids, pick, settings

ENVELOPE = (
    "schemaVersion",
    "serverTime",
    "actionLive",
    "currentGrantSeq",
    "currentGrantId",
    "unattributable",
)


@pytest.fixture
def desk(begin):
    return Desk(begin(settings()))


def body_of(answer):
    return {name: value for name, value in answer.items() if name not in ENVELOPE}


def state(story):
    tables = ("accounts", "actions", "open_turns", "ended_turns", "turns", "movements", "tally_marks")
    return [sorted(story.ledger.database.rows(f"SELECT * FROM {table}"), key=repr) for table in tables]


def test_none_1_a_refusal_leaves_the_id_unclaimed(desk):
    assert pick(desk.authorise(kind="nonesuch"), "decision", "refusalReason", "actionLive") == (
        "REFUSE",
        "NO_LAW",
        None,
    )
    assert pick(desk.story.last_record, "outcome", "action_id", "idempotency_key") == ("refused", "x", None)
    assert desk.authorise()["decision"] == "GRANT"


def test_none_2_a_flat_action_opens_and_ends(desk):
    answer = desk.authorise(kind="ping")
    assert pick(answer, "decision", "settled", "ending", "actionLive", "currentGrantSeq") == (
        "GRANT",
        True,
        "CLOSE",
        False,
        2,
    )
    assert (
        answer["endedAt"] == answer["serverTime"]
        and answer["settlementId"]
        and "acceptedCumulative" not in answer
    )
    record = desk.story.last_record
    assert pick(record, "outcome", "price_charged", "cost_completeness", "idempotency_key") == (
        "emitted",
        "0.25",
        "partial",
        "x",
    )


def test_none_3_a_grant(desk):
    answer = desk.authorise(scope="chat-7")
    assert answer == {
        "status": 200,
        "schemaVersion": 2,
        "maxSchemaVersion": 2,
        "decision": "GRANT",
        "grantId": answer["currentGrantId"],
        "grantSeq": 1,
        "grantIssuedAt": "2027-03-10T12:00:00.000Z",
        "grantedUnits": "100",
        "reportAt": "80",
        "expiresAt": "2027-03-10T12:05:00.000Z",
        "unitWeights": {"a": "1", "b": "4"},
        "serverTime": "2027-03-10T12:00:00.000Z",
        "actionLive": True,
        "currentGrantSeq": 1,
        "currentGrantId": answer["grantId"],
        "unattributable": False,
        "lawVersion": 1,
        "limits": {"maxCallsPerAction": 1000, "maxRuntimeSec": 14400, "maxConcurrentActions": 1000},
    }
    assert desk.story.show().held == "1"
    desk.report(10, final=True)
    assert desk.story.last_record["conversation_id"] == "chat-7"


def test_live_1_the_same_authorise_gets_the_standing_grant_and_its_baseline(desk):
    first = desk.authorise()
    assert desk.authorise() == first | {"acceptedCumulative": {"a": "0", "b": "0"}}
    desk.report(80)
    desk.report(90, on=first["grantId"])
    assert pick(desk.authorise(), "grantSeq", "acceptedCumulative") == (2, {"a": "80", "b": "0"})


@pytest.mark.parametrize("ended", [False, True])
def test_row_2_another_authorise_is_a_duplicate(desk, ended):
    desk.authorise()
    if ended:
        desk.report(final=True)
    answer = desk.authorise(schemaVersion=1)
    assert pick(answer, "refusalReason", "retryable", "actionLive", "automatedDecision") == (
        "DUPLICATE_ACTION",
        False,
        None,
        None,
    )


def test_live_3_a_retry_replays_under_a_fresh_envelope_until_it_leaves_the_ring(desk):
    first = desk.authorise()["grantId"]
    original = desk.report(10)
    for total in (20, 30, 40):
        desk.report(total)
    desk.story.wait("1s")
    replayed = desk.report(10, on=first)
    assert body_of(replayed) == body_of(original)
    assert pick(replayed, "grantSeq", "currentGrantSeq", "serverTime") == (2, 5, "2027-03-10T12:00:01.000Z")
    desk.report(50)
    assert desk.report(10, on=first)["directive"] == "CURRENT"


def test_live_4_a_final_report_closes_on_any_grant(desk):
    first = desk.authorise()["grantId"]
    last = desk.report(80)["grantId"]
    answer = desk.report(95, final=True, on=first)
    assert pick(answer, "directive", "cyclePooledUnits", "currentGrantSeq", "currentGrantId") == (
        "SETTLED",
        "15",
        3,
        last,
    )
    assert pick(desk.story.last_record, "outcome", "price_charged", "action_id") == ("emitted", "0.95", "x")


def test_live_5_a_cycle_turns_held_money_into_accrued(desk):
    desk.authorise()
    answer = desk.report(80)
    assert pick(answer, "directive", "grantSeq", "acceptedCalls") == (
        "CONTINUE",
        2,
        [{"callId": "c", "units": {"a": "80", "b": "0"}}],
    )
    view = desk.story.show()
    assert (view.balance, view.accrued, view.held, view.charged) == ("100", "0.8", "1", "0")


def test_live_6_an_older_grant_merges_and_settles_nothing(desk):
    first = desk.authorise()["grantId"]
    desk.report(80)
    answer = desk.report(90, on=first)
    assert pick(answer, "directive", "currentGrantSeq", "settlementId") == ("CURRENT", 2, None)
    assert (answer["baselineCumulative"]["a"], answer["meterCumulative"]["a"], desk.story.show().accrued) == (
        "80",
        "90",
        "0.8",
    )
    assert desk.report()["cyclePooledUnits"] == "10"


@pytest.mark.parametrize(
    ("total", "expected"), [("149.999999", ("CURRENT", None)), ("150", ("STOP", "NO_HEADROOM"))]
)
def test_live_6_money_stops_it_only_once_the_standing_grant_is_used_up(begin, total, expected):
    desk = Desk(begin(settings(allowance="1.5/month")))
    first = desk.authorise()["grantId"]
    assert desk.report(80)["grantedUnits"] == "70"
    assert pick(desk.report(total, on=first), "directive", "stopReason") == expected


def test_ended_1_the_same_authorise_gets_the_ending_and_the_latest_receipt(desk):
    desk.authorise()
    desk.report(10, final=True)
    late = desk.report(15)
    answer = desk.authorise()
    assert pick(answer, "decision", "ending", "settlementId", "acceptedCalls", "settled") == (
        "GRANT",
        "CLOSE",
        late["settlementId"],
        None,
        None,
    )


def test_ended_3_the_terminal_outcome_outlives_the_ring(desk):
    desk.authorise()
    closing = desk.report(10, final=True)
    for total in range(11, 17):
        desk.report(total)
    assert body_of(desk.report(10, final=True)) == body_of(closing)


@pytest.mark.parametrize(("quantity", "flagged"), [("0", False), ("1", True)])
def test_ended_4_a_flat_action_never_settles_again(desk, quantity, flagged):
    desk.authorise(kind="ping")
    answer = desk.report(calls=[{"callId": "c", "units": {"anything": quantity}}])
    assert pick(answer, "directive", "unattributable", "currentGrantSeq") == ("SETTLED", flagged, 2)
    assert (
        desk.story.show().charged,
        len(desk.story.ledger.database.rows("SELECT * FROM unattributable")),
    ) == ("0.25", flagged)


def test_ended_5_late_use_is_a_correction(desk):
    desk.authorise()
    desk.report(10, final=True)
    [original] = desk.story.rows("turns")
    answer = desk.report(25)
    assert pick(answer, "directive", "adjustment", "cyclePooledUnits", "currentGrantSeq") == (
        "SETTLED",
        True,
        "15",
        3,
    )
    unchanged, correction = desk.story.rows("turns")
    assert unchanged == original and desk.story.show().charged == "0.25"
    assert pick(correction, "record_type", "corrects_turn_id", "price_charged") == (
        "correction",
        original["turn_id"],
        "0.15",
    )


def test_ended_6_any_other_report_stores_nothing(desk):
    desk.authorise()
    closing = desk.report(10, final=True)
    before = state(desk.story)
    answer = desk.report(9)
    assert pick(answer, "settlementId", "adjustment", "acceptedCalls") == (
        closing["settlementId"],
        None,
        None,
    )
    assert state(desk.story) == before


@pytest.mark.parametrize(
    ("after", "final", "expected", "outcome"),
    [
        ("299999ms", False, ("CONTINUE", None, None, None), None),
        ("300000ms", False, ("STOP", "LAPSED", None, "05:00.000Z"), "interrupted"),
        ("304999ms", False, ("STOP", "LAPSED", None, "05:04.999Z"), "interrupted"),
        ("304999ms", True, ("SETTLED", None, None, "05:04.999Z"), "emitted"),
        ("305000ms", True, ("STOP", "LAPSED", True, "05:05.000Z"), "failed"),
        ("2h", False, ("STOP", "LAPSED", True, "05:05.000Z"), "failed"),
    ],
)
def test_the_three_branches_of_a_lapse(desk, after, final, expected, outcome):
    desk.authorise()
    desk.story.wait(after)
    answer = desk.report(10, final=final)
    assert (
        *pick(answer, "directive", "stopReason", "adjustment"),
        answer.get("endedAt", "")[14:] or None,
    ) == expected
    assert [record["outcome"] for record in desk.story.rows("turns")[:1]] == [outcome] * bool(outcome)
    assert desk.story.show().charged == ("0.1" if outcome else "0")


@pytest.mark.parametrize("swept", [False, True])
def test_a_lapse_settles_the_merged_meter_whoever_notices_it(desk, swept):
    first = desk.authorise()["grantId"]
    desk.report(50)
    desk.report(70, on=first)
    desk.story.wait("1h")
    if swept:
        desk.story.sweep()
    answer = desk.authorise()
    assert pick(answer, "ending", "endedAt", "currentGrantSeq", "cyclePooledUnits") == (
        "LAPSE",
        "2027-03-10T12:05:05.000Z",
        3,
        "20",
    )
    assert pick(desk.story.last_record, "outcome", "price_charged", "ended_at") == (
        "interrupted",
        "0.7",
        answer["endedAt"],
    )


@pytest.mark.parametrize(("validity", "remembered_ms"), [("5m", 86_400_000), ("30h", 31 * 3_600_000)])
def test_recognition_and_then_forgetting(begin, validity, remembered_ms):
    desk = Desk(begin(settings(rules=f'validity = "{validity}"')))
    old = desk.authorise()["grantId"]
    desk.report(10, final=True)
    desk.story.now += remembered_ms - 1
    assert desk.report(11)["adjustment"] is True
    desk.story.now += 1
    assert desk.report(99)["status"] == 404
    assert desk.story.ledger.database.rows("SELECT action_id, calls FROM unattributable") == [
        ("x", '{"c":{"a":"99"}}')
    ]
    assert pick(desk.authorise(), "grantSeq", "actionLive") == (1, True)
    assert (desk.report(99, on=old)["status"], desk.story.show().charged) == (404, "0.11")


def test_the_later_gates_run_in_order_and_change_nothing(desk):
    desk.authorise("y")
    desk.authorise()
    before = state(desk.story)
    bad, stranger, limited = {"extra": 1}, {"gateway": "other", "within_rate": False}, {"within_rate": False}
    undeclared = {"calls": [{"callId": "c", "units": {"z": "1"}}]}
    answers = [
        desk.report(1, caller=stranger, **bad),
        desk.authorise("child", caller=stranger, parentActionId="x", **bad),
        desk.authorise(tenantRef="other", caller=limited),
        desk.report(1, caller=limited, **bad),
        desk.report(1, on="nonesuch", **bad),
        desk.report(on=desk.grants["y"], **undeclared),
        desk.report(on=desk.grants["x"][:-1] + "2"),
        desk.authorise("child", parentActionId="nonesuch"),
        desk.report(**undeclared),
        desk.authorise("new", account="newcomer", estimate={"z": "1"}),
    ]
    assert [answer["status"] for answer in answers] == [403, 403, 403, 429, 400, 404, 404, 404, 400, 400]
    assert not any("actionLive" in answer for answer in answers)
    assert state(desk.story) == before
    assert len(desk.story.ledger.database.rows("SELECT * FROM pulse_audit")) == 2 + len(answers)


def test_totals_stay_inside_the_pooled_domain(begin):
    desk = Desk(begin(settings('per_turn = "1"', rules='units = { a = "1000000" }')))
    desk.authorise()
    calls = [{"callId": f"c{number}", "units": {"a": "1000000000"}} for number in range(100)]
    assert desk.report(calls=calls)["errorCode"] == "MALFORMED_REPORT"
    assert desk.report(calls=calls[1:])["cyclePooledUnits"] == "99000000000000000"


def test_the_worked_arithmetic_of_appendix_c(begin):
    rules = 'units = { tokens_in = "0.333333", tokens_out = "2.5" }\ngrant = "20"'
    desk = Desk(begin(settings('per_unit = "0.1", block = "10"', rules=rules)))

    def report(tokens_in, tokens_out, **more):
        return desk.report(
            calls=[{"callId": "c1", "units": {"tokens_in": tokens_in, "tokens_out": tokens_out}}], **more
        )

    first = desk.authorise(estimate={"tokens_in": "18", "tokens_out": "10.1"})
    assert pick(first, "grantedUnits", "quantumUnits") == ("31.249994", "10")
    one = report("10", "4.666669")
    assert (one["cyclePooledUnits"], desk.story.show().accrued) == ("15.000003", "2")
    stale = report("9", "4.5", on=first["grantId"])
    assert (
        stale["baselineCumulative"]
        == stale["meterCumulative"]
        == {"tokens_in": "10", "tokens_out": "4.666669"}
    )
    two = report("15", "7.8")
    assert (two["cyclePooledUnits"], desk.story.show().accrued) == ("9.499992", "3")
    last = report("18", "10.1", final=True)
    assert pick(last, "cyclePooledUnits", "currentGrantSeq", "currentGrantId") == (
        "6.749999",
        4,
        two["grantId"],
    )
    assert desk.story.show().charged == "4"
    assert not any(name in answer for answer in (one, two, last) for name in ("clamped", "adjustment"))


def test_the_exchanges_of_appendix_a(begin):
    band = 'bands = [{ id = "offpeak", from = "11:00", to = "13:00", per_unit = "0.000001" }]'
    rules = 'units = { tokens_in = "1", tokens_out = "4" }\ngrant = "50000"'
    desk = Desk(begin(settings(f'per_unit = "0.000003", {band}', rules=rules)))
    grant = ("grantSeq", "grantedUnits", "reportAt", "timeBandId")

    def report(tokens_in, tokens_out, **more):
        calls = [{"callId": "c1", "units": {"tokens_in": tokens_in, "tokens_out": tokens_out}}]
        return desk.report(calls=calls, schemaVersion=1, **more)

    first = desk.authorise(schemaVersion=1, estimate={"tokens_in": "12000", "tokens_out": "4000"})
    assert pick(first, "schemaVersion", *grant) == (1, 1, "50000", "40000", "offpeak")
    assert pick(report("9100", "7800"), "directive", *grant) == ("CONTINUE", 2, "50000", "40000", "offpeak")
    stale = report("9000", "7700", on=first["grantId"])
    assert pick(stale, "directive", "meterCumulative") == (
        "CURRENT",
        {"tokens_in": "9100", "tokens_out": "7800"},
    )
    assert report("9100", "9950", final=True)["directive"] == "SETTLED"
    assert desk.story.show().charged == "0.0489"
    wrong = desk.send(
        ids("bad") | {"schemaVersion": 1, "actionType": "chat", "estimate": {"tokens_in": 12000}}
    )
    assert pick(wrong, "status", "errorCode", "schemaVersion") == (400, "MALFORMED_REQUEST", 1)
