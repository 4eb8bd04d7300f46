"""Makes the files in `tollbook/pulse/wire/data`. After changing a message: `python -m tests.pulse.published`."""

import json
from hashlib import sha256
from pathlib import Path

import msgspec
import rfc8785

from tests.pulse.samples import FULL_AUTHORISE, FULL_REPORT, authorise, call, report
from tollbook.pulse import wire

FOLDER = Path(wire.__file__).parent / "data"

SHAPES = {
    "authorise": [wire.Authorise],
    "report": [wire.Report],
    "decision": [wire.Grant, wire.Ended, wire.Refuse],
    "directive": [wire.Continue, wire.Current, wire.Stop, wire.Settled],
    "failure": [wire.Failure],
}
BEYOND_SCHEMA = (
    "Also invalid: a repeated key or callId, a day that the calendar lacks, a body over 262144 bytes."
)
STARTED_AT_NEEDS_VERSION_2 = {
    "if": {"properties": {"schemaVersion": {"const": 1}}},
    "then": {"properties": {"calls": {"items": {"not": {"required": ["startedAt"]}}}}},
}

VECTORS = [
    ("the least Authorise", json.dumps(authorise()), None),
    ("order and white space are dropped", json.dumps(dict(reversed(authorise().items())), indent=1), None),
    ("escapes are dropped", json.dumps(authorise()).replace("job:", "\\u006aob\\u003A"), None),
    ("an empty estimate is not an absent one", json.dumps(authorise(estimate={})), None),
    ("every member of an Authorise", json.dumps(FULL_AUTHORISE), None),
    (
        "units sort by code unit",
        json.dumps(authorise(estimate=dict.fromkeys(["b", "_", "9", "10", "a"], "1"))),
        None,
    ),
    ("a heartbeat", json.dumps(report()), "g1"),
    ("the same heartbeat on another grant", json.dumps(report()), "g2"),
    ("Calls keep their order", json.dumps(report(call("z"), call("a"))), "g1"),
    ("every member of a Report", json.dumps(FULL_REPORT), "g1"),
    ("string escapes", json.dumps(report(call(signature="\x00\b\t\n\f\r\x1f\x7f\\/<\u2028\u20ac"))), "g1"),
]


def schema(name):
    references, definitions = msgspec.json.schema_components(SHAPES[name])
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", "anyOf": references}
    if name in ("authorise", "report"):
        document["$comment"] = BEYOND_SCHEMA
    if name == "report":
        document |= STARTED_AT_NEEDS_VERSION_2
    # In JSON Schema's regular expressions, `$` means what `\Z` does in Python's.
    return json.dumps(document | {"$defs": definitions}, indent=1).replace('\\\\Z"', '$"')


def vector(about, body, grant_id):
    """Worked out by the `rfc8785` package, not by the code that the vectors test."""
    canonical = rfc8785.dumps(json.loads(body))
    digest = sha256(canonical + (grant_id or "").encode()).hexdigest()
    return {
        "about": about,
        "body": body,
        "pathGrantId": grant_id,
        "canonical": canonical.decode(),
        "sha256": digest,
    }


def files():
    schemas = {f"{name}.schema.json": schema(name) for name in SHAPES}
    vectors = json.dumps([vector(*row) for row in VECTORS], indent=1)
    return {name: content + "\n" for name, content in (schemas | {"identity-vectors.json": vectors}).items()}


if __name__ == "__main__":
    for name, content in files().items():
        (FOLDER / name).write_text(content)
