"""Nodes on PostgreSQL, under load and under faults. No node is ever restarted to recover."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.nodes.load import SETTINGS, Load
from tests.nodes.wire import Wire
from tests.support.postgres import Cluster
from tests.support.provider import sse
from tests.support.service import wait_until

WORD = sse({"id": "s", "model": "house", "choices": [{"index": 0, "delta": {"content": "word"}}]})
ENDING = sse({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}) + sse("[DONE]")


@pytest.fixture
def wire(cluster):
    with Wire(cluster.port) as wire:
        yield wire


def through(wire, cluster, url):
    return url.replace(str(cluster.port), str(wire.port))


def ready(node):
    return node.http.get(f"{node.url}/readyz").status_code == 200


def test_kill_9_of_a_node(start_nodes, postgres_url, provider):
    provider.delay = 0.02
    nodes = start_nodes(3, postgres_url, SETTINGS)
    with Load(nodes) as load:
        for victim in nodes[1:]:
            load.progresses()
            victim.process.kill()
        load.progresses()
    load.audit(nodes[0])


def test_a_frozen_node_does_not_keep_its_locks(start_nodes, postgres_url):
    nodes = start_nodes(2, postgres_url, SETTINGS)
    with Load(nodes) as load:
        load.progresses()
        nodes[1].process.send_signal(signal.SIGSTOP)
        time.sleep(5)  # longer than its holds last
        assert nodes[0].call().status_code == 200
        nodes[1].process.send_signal(signal.SIGCONT)
        load.progresses()
        load.delivered.append(nodes[0].call().json()["id"])
    load.audit(nodes[0])


def test_an_immediate_stop_of_postgresql(start_nodes):
    with Cluster() as cluster:
        nodes = start_nodes(2, cluster.url(), SETTINGS)
        with Load(nodes) as load:
            for _ in range(2):
                load.progresses()
                cluster.stop()
                wait_until(lambda: not any(map(ready, nodes)), 3)
                time.sleep(1)
                cluster.start()
            load.progresses()
        load.audit(nodes[0])
        assert load.refusal_seconds and max(load.refusal_seconds) < 2 and all(map(ready, nodes))


def test_promotion_of_a_synchronous_standby(start_nodes):
    with Cluster() as primary, Cluster(standby_of=primary) as standby:
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        wait_until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        nodes = start_nodes(
            2, primary.url().replace("/postgres", f",127.0.0.1:{standby.port}/postgres"), SETTINGS
        )
        with Load(nodes) as load:
            load.progresses()
            primary.stop()
            standby.promote()
            load.progresses()
        load.audit(nodes[0])


def test_connections_cut_during_commit(start_nodes, cluster, postgres_url, wire):
    nodes = start_nodes(2, through(wire, cluster, postgres_url), SETTINGS)
    with Load(nodes) as load:
        wire.cut_commits += [(b"INSERT", "before"), (b"INSERT", "after"), (b"INTO movements", "after")] * 10
        wait_until(lambda: not wire.cut_commits, 60)
        load.progresses()
    load.audit(nodes[0])
    assert {turn["outcome"] for turn in nodes[0].export()} <= {"emitted", "failed"}
    assert "lost" not in {span["status"] for span in nodes[0].export("spans")}


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("statement", [b"INTO open_turns", b"INTO movements"])
def test_one_cut_is_resolved_without_the_caller_noticing(
    start_nodes, cluster, postgres_url, wire, provider, statement, when
):
    [node] = start_nodes(1, through(wire, cluster, postgres_url), SETTINGS)
    wire.cut_commits.append((statement, when))
    assert (node.call().status_code, wire.cuts) == (200, 1)
    assert ([turn["outcome"] for turn in node.export()], node.account()["charged"]) == (
        ["emitted"],
        f"{provider.bill.normalize()}",
    )


def test_a_hold_that_was_committed_unheard_is_released_when_the_database_returns(
    start_nodes, cluster, postgres_url, wire, provider
):
    [node] = start_nodes(1, through(wire, cluster, postgres_url), SETTINGS.replace('"4s"', '"1h"'))
    wire.cut_commits.append((b"INTO open_turns", "after"))
    wire.stay_down_after_cut = True
    assert node.call().status_code == 503
    wire.flowing.set()
    [turn] = wait_until(node.export)
    assert (turn["outcome"], turn["cost_total"], turn["cost_completeness"]) == ("failed", "0", "complete")
    assert (node.account()["held"], provider.requests) == ("0", [])


def test_while_the_network_is_silent_calls_fail_closed_and_streams_settle_afterwards(
    start_nodes, cluster, postgres_url, wire, provider
):
    [node] = start_nodes(1, through(wire, cluster, postgres_url), SETTINGS)
    go_on = threading.Event()
    provider.stream(WORD, go_on, WORD, ENDING)

    def timed_call(pause):
        time.sleep(pause)
        began = time.monotonic()
        return node.call().status_code, time.monotonic() - began < 2

    with node.stream() as stream, ThreadPoolExecutor(12) as pool:
        wire.flowing.clear()
        go_on.set()
        rest = pool.submit(stream.read)
        assert set(pool.map(timed_call, [n * 0.45 for n in range(10)])) == {(503, True)}
        assert (len(provider.requests), ready(node), rest.done()) == (1, False, False)
        wire.flowing.set()
        assert rest.result() == WORD + WORD + sse("[DONE]")
    wait_until(lambda: ready(node))
    assert (node.account()["charged"], node.account()["held"]) == ("0.00051", "0")
