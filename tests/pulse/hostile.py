"""Any bytes, as a request to a real ledger: none may raise, and no answer but a 200 may change anything."""

import json

from tests.pulse.desk import Desk, ids, settings
from tests.support.story import Story
from tollbook.pulse import wire
from tollbook.pulse.server.audit import status_of
from tollbook.store.sqlite import Sqlite

RULES = 'units = { a = "1000000", b = "0.000001", z = "0" }\npool = "gpu"\ninflation = "99"\nmax_calls = 3'
SETTINGS = settings(
    'per_unit = "0.000000000001", block = "0.000007", ceiling = "50"',
    rules=RULES,
    more='[pools.gpu]\nrate = "9"',
)
CALLS = [{"callId": "c", "units": {"a": "0.000001", "b": "999", "z": "1000000000"}, "signature": "s"}]
ACTIONS = ("live", "ended", "flat")


class Bench:
    def __init__(self, folder):
        self.desk = desk = Desk(Story(Sqlite(folder / "ledger.db"), SETTINGS))
        stale = desk.authorise("live")["grantId"]
        desk.report(action="live")
        desk.authorise("ended")
        desk.report(action="ended", final=True)
        desk.authorise("flat", "ping")
        opening = ids("new") | {"actionType": "chat", "estimate": {"a": "1"}, "parentActionId": "live"}
        reports = [
            (ids(action) | {"final": False, "calls": CALLS}, desk.grants[action]) for action in ACTIONS
        ]
        self.valid = [(opening, None), *reports, (reports[0][0], stale)]

    def feed(self, data):
        """The first byte picks a valid request. Each later piece replaces a few of its bytes."""
        document, grant_id = self.valid[data[0] % len(self.valid) if data else 0]
        body = json.dumps(document).encode()
        for piece in data[1:].split(b"\xff"):
            if len(piece) >= 2:
                start = piece[0] * len(body) // 255
                body = body[:start] + piece[2:] + body[start + piece[1] % 16 :]

        with self.desk.story.ledger.preview() as (books, now):
            answer = self.desk.command(body, grant_id).decide(books, now)
        if status_of(answer) == 200:
            (wire.read_directive if grant_id else wire.read_decision)(wire.encode(answer))
        else:
            wire.read_failure(wire.encode(answer))
            assert not any([books.records, books.spans, books.movements, books.changed_tallies])
            assert not any(table.changed for table in books.tables.values())
        return status_of(answer)
