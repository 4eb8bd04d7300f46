"""Gateway calls and Pulse Actions against several nodes, and the audit of what they were told."""

import json
import random
import ssl
import threading
import time
from collections import Counter
from decimal import Decimal as D

import httpx2

from tests.pulse.desk import ids, settings
from tests.support.service import CHAT, request, wait_until
from tollbook.pulse.wire import AUTHORISE_PATH

SETTINGS = settings(
    plan='prices.default = { cost_multiplier = "1" }',
    allowance="1000000/month",
    more='[classes.default]\nvalidity = "4s"\n',
)
ACCOUNTS = ("ana", "bo", "cy")


class Load:
    def __init__(self, nodes):
        self.nodes = nodes
        self.delivered = []  # the provider's ids of the replies that arrived whole
        self.settled = {}  # action id: units
        self.refusal_seconds = []  # of Pulse requests that got a 503
        self._stop = threading.Event()
        workers = [self._call] * 6 + [self._act] * 3
        self._errors = []
        self._threads = [
            threading.Thread(target=self._repeat, args=(work, n)) for n, work in enumerate(workers)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert self._errors == []

    def progresses(self):
        calls, actions = len(self.delivered), len(self.settled)
        wait_until(lambda: len(self.delivered) > calls + 30 and len(self.settled) > actions + 5, 30)

    def audit(self, node):
        """No acknowledged charge is lost or repeated, and no hold is stranded."""
        wait_until(lambda: {view["held"] for view in node.json("account", "list")} == {"0"}, 30)
        turns, spans = node.export(), node.export("spans")
        charged = Counter(
            span["response_id"] for span in spans if span["status"] == "delivered" and span["response_id"]
        )
        assert set(charged.values()) == {1} and set(self.delivered) <= set(charged)
        actions = [(turn["action_id"], D(turn["price_charged"])) for turn in turns if turn["action_id"]]
        assert sorted(actions) == sorted((action, D(units) / 100) for action, units in self.settled.items())
        expected = sum(node.provider.billed[reply] for reply in charged) + sum(price for _, price in actions)
        assert sum(D(view["charged"]) for view in node.json("account", "list")) == expected
        resolved = Counter(row["turn_id"] for row in node.export("movements") if row["turn_id"])
        assert resolved == {turn["turn_id"]: 1 for turn in turns if turn["started_at"]}

    def _repeat(self, work, number):
        rng, context = random.Random(number), ssl.create_default_context()
        for node in self.nodes:
            context.load_verify_locations(node.home / "tls/ca.pem")
        try:
            with httpx2.Client(verify=context, trust_env=False, timeout=90) as http:
                while not self._stop.is_set():
                    work(http, rng)
        except Exception as error:
            self._errors.append(error)

    def _call(self, http, rng):
        node, streams = rng.choice(self.nodes), rng.random() < 0.5
        try:
            reply = http.post(
                node.url + CHAT, json=request(stream=streams), headers=node.headers(rng.choice(ACCOUNTS))
            )
        except httpx2.TransportError:
            return
        assert reply.status_code in (200, 503), reply.text
        if reply.status_code == 503:
            time.sleep(0.05)
        else:
            assert not streams or reply.content.endswith(b"[DONE]\n\n")
            self.delivered.append(json.loads(reply.content.split(b"\n")[0].removeprefix(b"data:"))["id"])

    def _act(self, http, rng):
        """Each message goes to any node, again and again until it is answered."""

        def send(path, body):
            while True:
                node, began = rng.choice(self.nodes), time.monotonic()
                try:
                    reply = http.post(
                        node.pulse_url + path, json=body, headers={"authorization": f"Bearer {node.key}"}
                    )
                except httpx2.TransportError:
                    continue
                if reply.status_code != 503:
                    return reply.raise_for_status().json()
                self.refusal_seconds.append(time.monotonic() - began)
                time.sleep(0.05)

        named = ids(f"a{rng.getrandbits(64)}", rng.choice(ACCOUNTS))
        answer, total = send(AUTHORISE_PATH, named | {"actionType": "chat"}), 0
        for final in (False, True):
            total += rng.randint(1, 90)
            calls = [{"callId": "c", "units": {"a": str(total)}}]
            answer = send(
                f"/ocs/ai/v1/grants/{answer['currentGrantId']}/reports",
                named | {"final": final, "calls": calls},
            )
        assert answer["directive"] == "SETTLED"
        self.settled[named["actionId"]] = total
