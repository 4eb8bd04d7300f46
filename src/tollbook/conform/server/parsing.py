"""Strict parsing, limits and versions (Pulse 4.3, 4.4, 5). Each limit is tried from both sides."""

from dataclasses import replace

from tollbook.conform.checks import Checklist, Skipped, require, same
from tollbook.conform.server.probe import Json, Probe, Request, fresh_id, has
from tollbook.pulse import wire
from tollbook.pulse.wire import ErrorCode

CHECKS = Checklist[Probe]()

_NOON = "2027-01-31T12:00:00.000Z"
_BAD_SPELLINGS = (
    1,
    1.5,
    True,
    "",
    "1.0",
    "1.50",
    "1.",
    ".5",
    "01",
    "00",
    "+1",
    "-1",
    "-0",
    "1e3",
    " 1",
    "1\n",
)
_BAD_NUMBERS = ("0.0000001", "1000000000.000001", "NaN", "1_000", "\u0661")
_BAD_IDENTIFIERS = ("a b", "a/b", "caf\u00e9", "a\n", "x" * 129, 7)
_BAD_UNIT_NAMES = ("", "Tokens", "tokens-in", "tokens\n", "u" * 65)
_BAD_TIMES = (
    "2027-01-31T12:00:00Z",
    "2027-01-31T12:00:00.0000Z",
    "2027-01-31t12:00:00.000z",
    "2027-01-31T12:00:00.000+00:00",
    "2027-02-29T12:00:00.000Z",
    "2016-12-31T23:59:60.000Z",
    "1969-12-31T23:59:59.999Z",
    1801396800000,
)


def _call(call_id: object = "c1", **members: object) -> Json:
    return {"callId": call_id, "units": {}, **members}


def _parses(probe: Probe, what: str, stray_report: Request) -> None:
    probe.rejects(what, stray_report, ErrorCode.NOT_FOUND)


def _needs_version_2(probe: Probe) -> None:
    if probe.open().opening.max_schema_version < 2:
        raise Skipped("the server's maxSchemaVersion is 1")


@CHECKS.add("4.1, 4.3")
def json_only(probe: Probe) -> None:
    """A body that is not one JSON object in UTF-8 is malformed."""
    for request in probe.both():
        for raw in (b"", b"[]", b"null", request.body[:-1], request.body + b"{}", b"[" * 5000, b'{"\xff":1}'):
            probe.rejects(repr(raw[-20:]), replace(request, raw=raw))


@CHECKS.add("4.3")
def duplicate_keys(probe: Probe) -> None:
    """A repeated key is malformed at any depth, however it is escaped."""
    for request in probe.both():
        for key in (b'"schemaVersion"', b'"\\u0073chemaVersion"'):
            probe.rejects(key.decode(), replace(request, raw=request.body[:-1] + b"," + key + b":1}"))
    nested = probe.stray_report(_call(units={"a": "1", "b": "1"}))
    probe.rejects("a repeated unit", replace(nested, raw=nested.body.replace(b'"b"', b'"a"')))


@CHECKS.add("6.5")
def unknown_members(probe: Probe) -> None:
    """An unknown member is malformed."""
    for request in (*(r.but(surprise="1") for r in probe.both()), probe.stray_report(_call(surprise="1"))):
        probe.rejects("an unknown member", request)


@CHECKS.add("6.1, 7.1", ruling=True)
def required_members(probe: Probe) -> None:
    """Each required member must be there, and no identifier is empty."""
    for request in probe.both():
        for member in request.document:
            probe.rejects(f"no {member}", request.without(member))
        probe.rejects("an empty actionId", request.but(actionId=""))


@CHECKS.add("4.3")
def json_types(probe: Probe) -> None:
    """Every member has one JSON type, and it is never null."""
    authorise, report = probe.both()
    wrong: list[tuple[Request, str, object]] = [
        *((authorise, member, None) for member in ("estimate", "scope", "parentActionId", "gatewayTime")),
        *((request, "schemaVersion", value) for request in (authorise, report) for value in ("1", 1.5, True)),
        *((report, "final", value) for value in ("true", 1, None)),
        *((report, "calls", [entry]) for entry in (None, _call(units=[]), _call(signature=None))),
        (report, "calls", {}),
        (report, "calls", None),
        (authorise, "estimate", []),
    ]
    for request, member, value in wrong:
        probe.rejects(f"{member} = {value!r}", request.but(**{member: value}))


@CHECKS.add("4.3")
def canonical_decimals(probe: Probe) -> None:
    """A quantity has one spelling, at most 6 places, and lies in [0, 10^9]."""
    unit = probe.open().unit
    for value in (*_BAD_SPELLINGS, *_BAD_NUMBERS):
        probe.rejects(f"the estimate {value!r}", probe.authorise(estimate={unit: value}))
        probe.rejects(f"the quantity {value!r}", probe.stray_report(_call(units={unit: value})))
    for value in ("0", "10", "0.000001", "999999999.999999", "1000000000"):
        _parses(probe, f"the quantity {value!r}", probe.stray_report(_call(units={unit: value})))


@CHECKS.add("4.3")
def identifiers(probe: Probe) -> None:
    """Identifiers and unit names keep to their alphabets and lengths."""
    for value in _BAD_IDENTIFIERS:
        for member in ("actionId", "accountRef", "actionType", "scope", "parentActionId"):
            probe.rejects(f"the {member} {value!r}", probe.authorise(**{member: value}))
        probe.rejects(f"the callId {value!r}", probe.stray_report(_call(value)))
    for name in _BAD_UNIT_NAMES:
        probe.rejects(f"the unit {name!r}", probe.stray_report(_call(units={name: "1"})))
    probe.open(actionId=f"{fresh_id()}.Z_:".ljust(128, "x"))


@CHECKS.add("4.3, 15.6")
def timestamps(probe: Probe) -> None:
    """A timestamp has one form. A wrong clock in that form is evidence, never a refusal."""
    for value in _BAD_TIMES:
        for request in probe.both():
            probe.rejects(f"the time {value!r}", request.but(gatewayTime=value))
    action = probe.open(gatewayTime="1970-01-01T00:00:00.000Z")
    action.advance(action.report().but(gatewayTime="9999-12-31T23:59:59.999Z"))


@CHECKS.add("7.2")
def call_entries(probe: Probe) -> None:
    """A Report names each Call once, and only the units that the Action Type declares."""
    action = probe.open()
    probe.rejects("a repeated callId", action.report(action.call(1), action.call(1)))
    probe.rejects("an undeclared unit", action.report(_call(units={"undeclared": "0"})))


@CHECKS.add("6.1", ruling=True)
def declared_units_come_last(probe: Probe) -> None:
    """An estimate in an undeclared unit is malformed, but 404 and NO_LAW win over that."""
    estimating = probe.authorise(estimate={"undeclared": "1"})
    probe.rejects("an undeclared unit", estimating)
    has(probe.expect(estimating.but(actionType=fresh_id()), wire.Refuse), refusal_reason="NO_LAW")
    _parses(probe, "an unknown Action", probe.stray_report(_call(units={"undeclared": "1"})))


@CHECKS.add("4.3, 4.4")
def count_limits(probe: Probe) -> None:
    """A Report has at most 256 Calls, and a map at most 16 unit types."""
    calls = [_call(f"c{n}") for n in range(wire.MAX_CALLS + 1)]
    _parses(probe, "256 Calls", probe.stray_report(*calls[:-1]))
    probe.rejects("257 Calls", probe.stray_report(*calls))
    units = {f"u{n}": "1" for n in range(wire.MAX_UNIT_TYPES)}
    _parses(probe, "16 unit types", probe.stray_report(_call(units=units)))
    probe.rejects("17 unit types", probe.stray_report(_call(units=units | {"more": "1"})))


@CHECKS.add("4.4", ruling=True)
def size_limits(probe: Probe) -> None:
    """A body has at most 262,144 bytes, and a signature 1,024 characters. More is 400."""
    report = probe.stray_report()
    _parses(probe, "a full body", replace(report, raw=report.body.ljust(wire.MAX_BODY_BYTES)))
    probe.rejects("a byte more", replace(report, raw=report.body.ljust(wire.MAX_BODY_BYTES + 1)))
    longest = "\u00e9" * wire.MAX_SIGNATURE_CHARS
    _parses(probe, "a full signature", probe.stray_report(_call(signature=longest)))
    probe.rejects("a character more", probe.stray_report(_call(signature=longest + "x")))


@CHECKS.add("13.1")
def errors_echo_the_version(probe: Probe) -> None:
    """An error echoes schemaVersion when it could be read."""
    for request in probe.both():
        same("schemaVersion", probe.rejects("a bad id", request.but(actionId=7)).schema_version, 1)


@CHECKS.add("5", ruling=True)
def unsupported_versions(probe: Probe) -> None:
    """Another version is UNSUPPORTED_VERSION, whatever else is wrong."""
    beyond = probe.open().opening.max_schema_version + 1
    for request in probe.both():
        for version in (0, beyond):
            wrong = request.but(schemaVersion=version, surprise=1)
            probe.rejects(f"version {version}", wrong, ErrorCode.UNSUPPORTED_VERSION)


@CHECKS.add("7.2, A.5")
def version_2_members(probe: Probe) -> None:
    """startedAt and automatedDecision belong to version 2 alone."""
    _needs_version_2(probe)
    old, new = probe.open(), probe.open(schemaVersion=2)
    probe.rejects("startedAt in version 1", old.report(old.call(1) | {"startedAt": _NOON}))
    new.cycle(new.call(1) | {"startedAt": _NOON})
    unpriced = probe.authorise(actionType=fresh_id())
    has(probe.expect(unpriced.but(schemaVersion=2), wire.Refuse), automated_decision=True)
    probe.expect(unpriced, wire.Refuse)
    leaked = probe.last_members() & {"automatedDecision", "reviewContact"}
    require(not leaked, f"a version 1 refusal carries {sorted(leaked)}")


@CHECKS.add("5", ruling=True)
def mixed_versions(probe: Probe) -> None:
    """An Action's requests may mix versions, and each answer echoes its own."""
    _needs_version_2(probe)
    action = probe.open()
    action.advance(action.report().but(schemaVersion=2))
    action.close()
