"""Pulse requests put straight to the server's command, on the clock of a story. Answers are plain JSON."""

import json

from tollbook.ids import new_id
from tollbook.pulse.server.audit import Caller, status_of
from tollbook.pulse.server.gates import PulseRequest
from tollbook.pulse.wire import encode, parse_authorise, parse_report


def settings(price='per_unit = "0.01"', plan="", rules="", more="", allowance="100/month"):
    """By default a pooled unit costs 0.01, `a` weighs 1 and `b` weighs 4, and a grant is 100 units."""
    grant = "" if "grant =" in rules else 'grant = "100"'
    units = "" if "units =" in rules else 'units = { a = "1", b = "4" }'
    return f"""
        default_plan = "p"
        review_contact = "help.example.com"
        [classes.chat]
        {units}
        {grant}
        {rules}
        [plans.p]
        allowance = "{allowance}"
        prices.chat = {{ {price} }}
        prices.ping = {{ flat = "0.25" }}
        {plan}
        {more}
    """


class Desk:
    def __init__(self, story):
        self.story = story
        self.grants = {}  # by action id: the last one that it was told of

    def command(self, body, grant_id=None, gateway="default", tenant="default", within_rate=True):
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        parsed = parse_authorise(raw) if grant_id is None else parse_report(raw, grant_id)
        return PulseRequest(
            Caller("key_1", tenant, gateway), parsed, grant_id, new_id(self.story.now), within_rate
        )

    def send(self, body, grant_id=None, **caller):
        answer = self.story.run(self.command(body, grant_id, **caller))
        document = json.loads(encode(answer))
        if "currentGrantId" in document:
            self.grants[body["actionId"]] = document["currentGrantId"]
        return document | {"status": status_of(answer)}

    def authorise(self, action="x", kind="chat", account="ana", caller=None, **members):
        return self.send(ids(action, account) | {"actionType": kind} | members, **(caller or {}))

    def report(
        self, a=None, action="x", final=False, on=None, call="c", account="ana", caller=None, **members
    ):
        """`a` is the Call's total of the unit `a`; without it, a heartbeat."""
        calls = [] if a is None else [{"callId": call, "units": {"a": str(a)}}]
        body = ids(action, account) | {"final": final, "calls": calls} | members
        return self.send(body, on or self.grants[action], **(caller or {}))


def ids(action, account="ana"):
    return {"schemaVersion": 2, "actionId": action, "tenantRef": "default", "accountRef": account}


def pick(document, *names):
    return tuple(document.get(name) for name in names)
