import json
import subprocess
import sys
from contextlib import suppress
from functools import cache

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.pulse import oracle, published, samples
from tests.pulse.samples import FULL_AUTHORISE, FULL_REPORT, NOW, authorise, body, call, report
from tollbook.pulse import wire

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@cache
def schema(name):
    """Python's `$` also matches before a final newline, and JSON Schema's does not."""
    document = json.loads((published.FOLDER / f"{name}.schema.json").read_text().replace('$"', '\\\\Z"'))
    jsonschema.Draft202012Validator.check_schema(document)
    return jsonschema.Draft202012Validator(document)


def parse(document):
    if "actionType" in document:
        return wire.parse_authorise(body(document))
    return wire.parse_report(body(document), "g1")


def quantity(value):
    return report(call(units={"tokens": value}))


def units(count):
    return {f"u{n}": "1" for n in range(count)}


def calls(count):
    return report(*(call(f"c{n}") for n in range(count)))


VALID = [
    *map(quantity, ["0", "10", "0.000001", "999999999.999999", "1000000000"]),
    *(FULL_AUTHORISE, FULL_REPORT, report(), calls(256), authorise(schemaVersion=1)),
    authorise(actionId="x" * 128, estimate=units(16)),
    authorise(estimate={"u" * 64: "1"}, gatewayTime="2028-02-29T23:59:59.999Z"),
    report(call(signature="\U0001f600" * 1024), gatewayTime="1970-01-01T00:00:00.000Z"),
]
INVALID = [
    *map(quantity, [1, 1.5, None, "", "1.0", "1.", ".5", "01", "+1", "-0", "1e3", "1\n", "\u0661", "NaN"]),
    *map(quantity, ["0.0000001", "1000000000.000001", "1000000001"]),
    *(authorise(actionId=value) for value in ["", "x" * 129, "a b", "a\n", "\u00e9", 7]),
    *(authorise(estimate={name: "1"}) for name in ["", "A", "a-b", "u" * 65]),
    *(authorise(schemaVersion=value) for value in ["1", True, None, -1, 2**53]),
    *(authorise(**{member: None}) for member in ["estimate", "scope", "parentActionId", "gatewayTime"]),
    *(report(gatewayTime=t) for t in [NOW[:-5] + "Z", NOW.lower(), "1969" + NOW[4:], NOW[:17] + "60.000Z"]),
    *(authorise(estimate=units(17)), authorise(extra=1), calls(257), report(final=1), report(call(extra=1))),
    report(call(signature="x" * 1025)),
    report(call(startedAt=NOW), schemaVersion=1),
    report({"callId": "c1"}),
]
BEYOND_SCHEMA = [
    report(call(), call()),
    report(gatewayTime="2027-02-29T00:00:00.000Z"),
    report(call(startedAt="2027-04-31T00:00:00.000Z")),
    report(schemaVersion=1.0),
]
AWKWARD = [
    *(b"", b"null", b"[]", b"[" * 100_000, b'{"a":' * 1000, b'{"\xff":1}', b'{"schemaVersion":NaN}'),
    b'{"schemaVersion":' + b"9" * 5000 + b"}",
    b'{"schemaVersion":1e999}',
    b'{"' + b"k" * 100_000 + b'":1}',
    b"\xef\xbb\xbf" + body(authorise()),
    json.dumps(authorise()).encode("utf-16"),
    body(authorise()) + b"{}",
    body(authorise())[:-1] + b',"\\u0061ctionType":"chat"}',
    body(report(call())).replace(b"tokens_out", b"tokens_in"),
    body(report(call(signature="\ud800"))),
]


@pytest.mark.parametrize("document", VALID)
def test_parser_and_schema_accept(document):
    parsed = parse(document)
    assert json.loads(wire.encode(parsed.request)) == document
    assert schema(type(parsed.request).__name__.lower()).is_valid(document)


@pytest.mark.parametrize("document", INVALID + BEYOND_SCHEMA)
def test_parser_and_schema_refuse(document):
    name, code = (
        ("authorise", "MALFORMED_REQUEST") if "actionType" in document else ("report", "MALFORMED_REPORT")
    )
    assert parse(document).code == code
    assert schema(name).is_valid(document) == any(document is known for known in BEYOND_SCHEMA)


@pytest.mark.parametrize("raw", AWKWARD, ids=range(len(AWKWARD)))
def test_awkward_bytes_are_malformed(raw):
    oracle.check(raw)
    assert isinstance(wire.parse_authorise(raw), wire.Malformed)
    assert isinstance(wire.parse_report(raw, "g1"), wire.Malformed)


def test_body_limit_is_exact():
    assert isinstance(wire.parse_report(body(report()).ljust(262_144), "g1"), wire.Parsed)
    assert "262144 bytes" in wire.parse_report(body(report()).ljust(262_145), "g1").message


@pytest.mark.parametrize("version", [0, 3])
def test_unsupported_version_wins_and_is_echoed(version):
    parsed = parse({"surprise": 1, **authorise(schemaVersion=version, actionId=7)})
    assert (parsed.code, parsed.version) == ("UNSUPPORTED_VERSION", version)


def test_ids_are_read_from_a_malformed_body_where_they_are_identifiers():
    assert parse(FULL_AUTHORISE).ids == wire.Ids("default", "u_42", "job:41", "job:40")
    parsed = parse(FULL_AUTHORISE | {"accountRef": "not one", "actionId": 7})
    assert (parsed.ids, parsed.version) == (wire.Ids("default", None, None, "job:40"), 2)
    assert wire.parse_authorise(b"{").ids == wire.Ids(None, None, None, None)


def test_a_report_has_no_parent_to_own():
    assert parse(report(parentActionId="job:40")).ids.parent_action_id is None


def test_complaint_names_the_member_and_the_rule():
    message = parse(authorise(scope="a b")).message
    assert message == "Expected 1 to 128 characters from [A-Za-z0-9._:-] - at `$.scope`"


NAMES = st.text("abz019_", min_size=1, max_size=4)
CALLS = st.builds(
    call,
    NAMES,
    units=st.dictionaries(NAMES, st.integers(0, 10**9).map(str), max_size=4),
    signature=st.text(st.characters(codec="utf-8") | st.characters(max_codepoint=0x7F), max_size=30),
)


@SEEDED
@given(st.lists(CALLS, max_size=3, unique_by=lambda entry: entry["callId"]), st.booleans(), st.data())
def test_canonical_bytes_equal_the_rfc8785_package(entries, escaped, data):
    shuffled = dict(data.draw(st.permutations(list(report(*entries).items()))))
    raw = json.dumps(shuffled, ensure_ascii=escaped).encode()
    assert wire.parse_report(raw, "g1").identity == parse(report(*entries)).identity
    oracle.check(raw)


@SEEDED
@given(
    st.sampled_from([FULL_AUTHORISE, FULL_REPORT]), st.integers(0, 400), st.sampled_from(b'019.-_ "\\eZ,:a')
)
def test_parser_agrees_with_oracle_and_schema_after_a_changed_byte(document, position, byte):
    raw = bytearray(body(document))
    raw[position % len(raw)] = byte
    oracle.check(bytes(raw))
    with suppress(ValueError):
        changed = json.loads(raw)
        if isinstance(parse(changed), wire.Parsed):
            assert schema("authorise" if document is FULL_AUTHORISE else "report").is_valid(changed)


def test_shipped_files_are_current():
    assert {path.name: path.read_text() for path in published.FOLDER.iterdir()} == published.files()


def test_parser_reproduces_the_vectors():
    vectors = json.loads((published.FOLDER / "identity-vectors.json").read_text())
    for vector in vectors:
        raw, grant_id = vector["body"].encode(), vector["pathGrantId"]
        parsed = wire.parse_report(raw, grant_id) if grant_id else wire.parse_authorise(raw)
        assert wire.canonical(parsed.request).decode() == vector["canonical"]
        assert parsed.identity.hex() == vector["sha256"]
    assert (
        len({vector["sha256"] for vector in vectors}) == len(vectors) - 2
    )  # The first three are one request.


RESPONSES = [
    ("decision", samples.grant(quantumUnits="10", rateReduced=True, reduceCause="CAPACITY"), wire.Grant),
    ("decision", samples.ended(settled=True, ending="CLOSE", settlementId="s1"), wire.Ended),
    (
        "decision",
        samples.refusal("EXPOSURE_CAP", limitOwner="Caf\u00e9", automatedDecision=True),
        wire.Refuse,
    ),
    ("directive", samples.go_on(2, samples.totals(3 * 10**9), clamped=True), wire.Continue),
    ("directive", samples.current(2, samples.totals(), samples.totals(1)), wire.Current),
    ("directive", samples.stop("A_REASON_WE_DO_NOT_KNOW"), wire.Stop),
    ("directive", samples.settled(), wire.Settled),
    ("failure", samples.failure("RATE_LIMITED", retryable=True, retryAfter=0), wire.Failure),
]


@pytest.mark.parametrize(("name", "document", "shape"), RESPONSES)
def test_responses_round_trip_and_need_their_members(name, document, shape):
    read = getattr(wire, f"read_{name}")
    message = read(body(document))
    assert type(message) is shape
    assert json.loads(wire.encode(message)) == document
    assert schema(name).is_valid(document)
    for member in document:
        partial = {key: value for key, value in document.items() if key != member}
        if not schema(name).is_valid(partial):
            with pytest.raises(ValueError):
                read(body(partial))


@pytest.mark.parametrize(
    "defect",
    [
        {"grantedUnits": "0"},
        {"reportAt": "0"},
        {"reportAt": "1000.000001"},
        {"quantumUnits": "0"},
        {"expiresAt": NOW},
        {"unitWeights": {"tokens_in": "0"}},
        {"acceptedCumulative": {"other": "1"}},
    ],
)
def test_a_grant_that_breaks_an_invariant_is_a_defect(defect):
    with pytest.raises(ValueError, match="breaks the rule"):
        wire.read_decision(body(samples.grant(**defect)))


@pytest.mark.parametrize("label", ["\x1b[2J", "a\u202eb", "x" * 65])
def test_a_label_cannot_steer_a_terminal(label):
    with pytest.raises(ValueError, match="printable"):
        wire.read_directive(body(samples.stop("EXPOSURE_CAP", limitOwner=label)))


def test_wire_needs_no_http_client():
    program = "import sys, tollbook.pulse.wire; print('httpx2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
