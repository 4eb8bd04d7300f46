"""Valid messages to start from, as plain JSON."""

import json

IDS = {"actionId": "job:41", "tenantRef": "default", "accountRef": "u_42"}
NOW = "2027-01-31T09:30:00.000Z"


def authorise(**members):
    return {"schemaVersion": 2, **IDS, "actionType": "chat", **members}


def report(*calls, **members):
    return {"schemaVersion": 2, **IDS, "final": False, "calls": list(calls), **members}


def call(call_id="c1", **members):
    return {"callId": call_id, "units": {"tokens_in": "120", "tokens_out": "0.5"}, **members}


def body(document):
    return json.dumps(document).encode()


FULL_AUTHORISE = authorise(
    estimate={"tokens_in": "1000000000", "tokens_out": "0.000001"},
    parentActionId="job:40",
    scope="chat-7",
    gatewayTime=NOW,
)
FULL_REPORT = report(call(startedAt=NOW, signature='\u00e9\n"\U0001f600'), call("c2"), gatewayTime=NOW)

LATER = "2027-01-31T09:35:00.000Z"
WEIGHTS = {"tokens_in": "1", "tokens_out": "4"}
ENVELOPE = {"schemaVersion": 2, "maxSchemaVersion": 2, "serverTime": NOW}


def totals(tokens_in=0, tokens_out=0):
    return {"tokens_in": str(tokens_in), "tokens_out": str(tokens_out)}


def _state(seq, live):
    return ENVELOPE | {
        "actionLive": live,
        "currentGrantSeq": seq,
        "currentGrantId": f"g{seq}",
        "unattributable": False,
    }


def _terms(seq):
    """1,000 units for five minutes, to be reported at 800."""
    return _state(seq, True) | {
        "grantId": f"g{seq}",
        "grantSeq": seq,
        "grantIssuedAt": NOW,
        "grantedUnits": "1000",
        "reportAt": "800",
        "expiresAt": LATER,
        "unitWeights": WEIGHTS,
        "lawVersion": 1,
        "limits": {"maxCallsPerAction": 1000, "maxConcurrentActions": 4},
    }


def grant(seq=1, **members):
    return {"decision": "GRANT", **_terms(seq), **members}


def go_on(seq, accepted, **members):
    receipt = {
        "settlementId": f"s{seq}",
        "acceptedCumulative": accepted,
        "acceptedCalls": [],
        "cyclePooledUnits": "0",
    }
    return {"directive": "CONTINUE", **_terms(seq), **receipt, **members}


def current(seq, baseline, meter):
    return {"directive": "CURRENT", **_terms(seq), "baselineCumulative": baseline, "meterCumulative": meter}


def stop(reason, **members):
    return {"directive": "STOP", **_state(1, False), "stopReason": reason, "endedAt": NOW, **members}


def settled():
    return {"directive": "SETTLED", **_state(1, False), "endedAt": NOW}


def ended(**members):
    return {"decision": "GRANT", **_state(1, False), "endedAt": NOW, **members}


def refusal(reason, **members):
    return {
        "decision": "REFUSE",
        **ENVELOPE,
        "refusalReason": reason,
        "retryable": False,
        "grade": "PROVEN",
        **members,
    }


def failure(code, **members):
    return {**ENVELOPE, "errorCode": code, "message": "No", **members}
