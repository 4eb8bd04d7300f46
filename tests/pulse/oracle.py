"""A slow, plain second reading of Pulse 4.3 that shares no code with the parser, to hold the parser to."""

import json
import string
from datetime import datetime
from decimal import Decimal
from hashlib import sha256

import rfc8785

from tollbook.pulse import wire


def made_of(alphabet, longest):
    return lambda value: type(value) is str and 0 < len(value) <= longest and set(value) <= set(alphabet)


identifier = made_of(string.ascii_letters + string.digits + "._:-", 128)
unit_name = made_of(string.ascii_lowercase + string.digits + "_", 64)


def quantity(value):
    if not made_of(string.digits + ".", 20)(value) or value.count(".") > 1 or value == ".":
        return False
    amount = Decimal(value).normalize()
    return f"{amount:f}" == value and amount <= 10**9 and amount.as_tuple().exponent >= -6


def units(value):
    return (
        type(value) is dict and len(value) <= 16 and all(unit_name(u) and quantity(value[u]) for u in value)
    )


def timestamp(value):
    try:
        instant = datetime.strptime(value, "%Y-%m-%dT%H:%M:%S.%f%z")
    except (TypeError, ValueError):
        return False
    return instant.year >= 1970 and value == f"{instant:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


def signature(value):
    return type(value) is str and len(value) <= 1024 and not any("\ud800" <= c <= "\udfff" for c in value)


def fits(value, required, optional):
    rules = required | optional
    if type(value) is not dict or not required.keys() <= value.keys() <= rules.keys():
        return False
    return all(rules[name](member) for name, member in value.items())


COMMON = dict.fromkeys(["actionId", "tenantRef", "accountRef"], identifier)
COMMON["schemaVersion"] = lambda value: type(value) is int and value in (1, 2)


def is_authorise(document):
    optional = {
        "estimate": units,
        "parentActionId": identifier,
        "scope": identifier,
        "gatewayTime": timestamp,
    }
    return fits(document, COMMON | {"actionType": identifier}, optional)


def is_report(document):
    def calls(value):
        optional = {"signature": signature} | ({"startedAt": timestamp} if version == 2 else {})
        return (
            type(value) is list
            and all(fits(call, {"callId": identifier, "units": units}, optional) for call in value)
            and len({call["callId"] for call in value}) == len(value) <= 256
        )

    version = type(document) is dict and document.get("schemaVersion")
    required = COMMON | {"final": lambda value: type(value) is bool, "calls": calls}
    return fits(document, required, {"gatewayTime": timestamp})


def load(body):
    def once_each(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError("repeated key")
        return dict(pairs)

    try:
        return json.loads(body.decode(), object_pairs_hook=once_each) if len(body) <= 262_144 else None
    except (ValueError, RecursionError):
        return None


def check(body):
    """Whatever the bytes: no exception, the same verdict as this module, and the RFC's identity."""
    document = load(body)
    for parsed, valid, suffix in (
        (wire.parse_authorise(body), is_authorise(document), b""),
        (wire.parse_report(body, "g1"), is_report(document), b"g1"),
    ):
        assert isinstance(parsed, wire.Parsed) == valid
        if valid:
            assert wire.canonical(parsed.request) == rfc8785.dumps(document)
            assert parsed.identity == sha256(rfc8785.dumps(document) + suffix).digest()
        else:
            assert 0 < len(wire.encode(parsed.message)) < 2500
