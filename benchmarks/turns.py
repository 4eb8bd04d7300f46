"""One client of the turn API: the time for a small turn, and how time grows with a turn's spans."""

import json
import time
from collections.abc import Callable
from http.client import HTTPConnection

import tollbook
from benchmarks.harness import isolate
from tests.support.postgres import Cluster
from tests.support.service import PLENTY, Service

COST = "0.001"


def median_ms(work: Callable[[], None]) -> float:
    times = []
    for _ in range(600):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return sorted(times[100:])[250] * 1000


def measure(store: str, service: Service) -> None:
    connection, book = (
        HTTPConnection(service.url.removeprefix("http://")),
        tollbook.Client(service.url, service.key),
    )

    def post(path: str, **body: object) -> dict:
        connection.request("POST", f"/api/v1/turns{path}", json.dumps(body).encode(), service.headers())
        response = connection.getresponse()
        answer = json.load(response)
        assert response.status == 200, answer
        return answer

    def over_http() -> None:
        turn = post("", account="ana")["turn_id"]
        post(f"/{turn}/holds", id="a", cost=COST)
        post(f"/{turn}/spans", spans=[{"id": "a", "cost": COST}])
        post(f"/{turn}/end")

    def with_sdk() -> None:
        with book.turn("ana") as turn, turn.tool("sms", cost=COST):
            pass

    print(f"{store}: open, hold, span and end over HTTP: {median_ms(over_http):.1f} ms")
    print(f"{store}: the same with the SDK: {median_ms(with_sdk):.1f} ms")
    for at_once in (1, 1000):
        for spans in (1000, 10_000):
            began, turn = time.perf_counter(), post("", account="ana")["turn_id"]
            for first in range(0, spans, at_once):
                post(f"/{turn}/spans", spans=[{"id": str(first + n), "cost": COST} for n in range(at_once)])
            assert post(f"/{turn}/end")["record"]["counters"]["tool_calls"] == spans
            print(f"{store}: {spans} spans, {at_once} a request: {time.perf_counter() - began:.2f} s")


def main() -> None:
    home = isolate()
    with Cluster() as cluster, cluster.database() as url:
        for store, database in (("SQLite", None), ("PostgreSQL", url)):
            service = Service(home / store, database=database)
            try:
                measure(store, service.start(PLENTY))
            finally:
                service.stop()


if __name__ == "__main__":
    main()
