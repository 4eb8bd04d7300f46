"""Pulse clients. Most keep to their grants; some overshoot, report on old grants, fall silent or report late."""

import json
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count

from tests.pulse.desk import Desk, ids
from tests.simulation.model.actions import Actions
from tests.simulation.model.terms import MAX_CALLS, WEIGHTS, ZERO
from tests.simulation.network import Message
from tests.simulation.settings import ACCOUNTS
from tollbook.pulse.server.audit import status_of
from tollbook.pulse.wire import encode


@dataclass(eq=False)
class Client:
    action_id: str
    account: str
    flat: bool
    estimate: dict
    grant_ids: list = field(default_factory=list)
    granted: Decimal = ZERO
    calls: dict = field(default_factory=dict)
    told_to_stop: bool = False


class Clients:
    def __init__(self, world):
        self.world, self.rng, self.desk, self.model = (
            world,
            world.rng,
            Desk(world.story),
            Actions(world.books),
        )
        self.clients, self.numbers = [], count()

    def act(self):
        rng = self.rng
        if rng.random() >= len(self.clients) / 6:
            estimate = {rng.choice("ab"): Decimal(rng.randint(1, 200))} if rng.random() < 0.3 else {}
            flat = not estimate and rng.random() < 0.15
            client = Client(f"x{next(self.numbers)}", rng.choice(list(ACCOUNTS)), flat, estimate)
            self.clients.append(client)
            self._authorise(client, flat, estimate)
            return
        client = rng.choice(self.clients)
        if rng.random() < 0.02:
            self._authorise(client, False, {"a": Decimal(1)})  # its id, on another request
        elif not client.grant_ids or rng.random() < 0.05:
            self._authorise(client, client.flat, client.estimate)
        else:
            self._report(client)
        if rng.random() < (0.6 if client.told_to_stop else 0.03):
            self.clients.remove(client)

    def _authorise(self, client, flat, estimate):
        body = {"actionType": "ping" if flat else "chat"} | (
            {"estimate": _written(estimate)} if estimate else {}
        )

        def predict(command):
            return self.model.authorise(command.turn_id, client.account, client.action_id, flat, estimate)

        self._send("authorise", client, body, None, predict)

    def _report(self, client):
        rng = self.rng
        calls, final = self._use(client), rng.random() < 0.15
        grant_id = client.grant_ids[-1] if rng.random() < 0.85 else rng.choice(client.grant_ids)
        turn_id, seq = grant_id.split(".")
        body = {
            "final": final,
            "calls": [{"callId": call, "units": _written(units)} for call, units in calls.items()],
        }

        def predict(_):
            return self.model.report(client.action_id, turn_id, int(seq), final, calls)

        self._send(f"report on {seq}", client, body, grant_id, predict)

    def _use(self, client):
        """The Calls that a Report carries: none for a heartbeat."""
        rng = self.rng
        if rng.random() < 0.1:
            return {}
        call, unit = f"c{rng.choices(range(MAX_CALLS + 1), (10, 5, 3, 2))[0]}", rng.choice(list(WEIGHTS))
        share = rng.choices((100, rng.randint(0, 100), rng.randint(101, 400)), (2, 7, 1))[0]
        units = client.calls.get(call, {})
        more = ((client.granted or 20) * share / Decimal(100)).quantize(Decimal("0.000001"))
        client.calls[call] = units | {unit: units.get(unit, ZERO) + more}
        return dict(sorted(client.calls.items())) if rng.random() < 0.3 else {call: client.calls[call]}

    def _send(self, kind, client, body, grant_id, predict):
        def command():
            return self.desk.command(ids(client.action_id, client.account) | body, grant_id)

        def on_answer(answer):
            told = _document(answer)
            if told.get("currentGrantId") not in (None, *client.grant_ids):
                client.grant_ids.append(told["currentGrantId"])
            client.granted = Decimal(told.get("grantedUnits", client.granted))
            client.told_to_stop = not told.get("actionLive")

        about = *kind.split(" ", 1), client.account, client.action_id, body
        self.world.network.send(Message(about, command, predict, _document, on_answer), self.world.story.now)


def _written(units):
    return {unit: f"{quantity.normalize():f}" for unit, quantity in units.items()}


def _document(answer):
    return json.loads(encode(answer)) | {"status": status_of(answer)}
