"""Several nodes on one PostgreSQL ledger."""

import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal as D
from shutil import rmtree

import psycopg
import pytest

from tests.nodes.load import SETTINGS, Load
from tests.pulse.desk import settings
from tests.pulse.test_listener import Gateway
from tests.support.postgres import USER, free_port, private_folder, program
from tests.support.provider import sse
from tests.support.service import CHAT, ONE_DOLLAR, PLENTY, Service, race, request, wait_until
from tests.support.story import Story, plan
from tollbook.errors import TollbookError
from tollbook.store.database import APPEND_ONLY
from tollbook.store.opening import open_database


@contextmanager
def pgbouncer(cluster, url):
    """In transaction mode, with fewer server connections than the nodes have."""
    folder, port = private_folder(), free_port()
    (folder / "users").write_text('"tollbook" ""\n')
    (folder / "ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
        "unix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 4\n"
    )
    process = subprocess.Popen(
        [program("pgbouncer"), "ini"], cwd=folder, user=USER, env={}, stderr=subprocess.PIPE, text=True
    )
    try:
        next(line for line in process.stderr if "process up" in line)
        threading.Thread(target=process.stderr.read, daemon=True).start()
        yield url.replace(str(cluster.port), str(port))
    finally:
        process.kill()
        process.wait()
        rmtree(folder)


def race_for_a_group_limit(nodes, provider, tmp_path):
    accounts = [f"user{number}" for number in range(50)]
    (tmp_path / "accounts.csv").write_text("account,group\n" + "".join(f"{name},acme\n" for name in accounts))
    nodes[0].cli("account", "import", tmp_path / "accounts.csv")
    provider.delay = 0.05
    answers = race(
        [
            (nodes[n % 3].url + CHAT, nodes[0].headers(accounts[n % 50]), request(stream=n % 2 == 0))
            for n in range(1000)
        ]
    )
    print(f"The provider billed {provider.bill} of 10")
    assert D("9.5") <= provider.bill <= 10
    assert Counter(answer.status for answer in answers) == {
        200: len(provider.billed),
        402: 1000 - len(provider.billed),
    }
    assert D(nodes[1].json("report")["total"]["charged"]) == provider.bill


GROUP = PLENTY + '[groups.acme]\nlimits = ["10/month"]\n'


def test_three_nodes_start_together_and_race_1000_calls_for_one_group_limit(
    start_nodes, postgres_url, provider, tmp_path
):
    race_for_a_group_limit(start_nodes(3, postgres_url, GROUP), provider, tmp_path)


def test_the_same_behind_pgbouncer(start_nodes, cluster, postgres_url, provider, tmp_path):
    with pgbouncer(cluster, postgres_url) as url:
        race_for_a_group_limit(start_nodes(3, url, GROUP), provider, tmp_path)


def test_accounts_in_several_groups_do_not_deadlock(start_nodes, cluster, postgres_url):
    nodes = start_nodes(
        3, postgres_url, SETTINGS + "".join(f'[groups.{name}]\nlimits = ["9999/day"]\n' for name in "xyz")
    )
    for account, groups in (("ana", "xy"), ("bo", "zy"), ("cy", "zx")):
        nodes[0].cli("account", "create", account, *(f"--group={name}" for name in groups))
    with Load(nodes) as load:
        for _ in range(4):
            load.progresses()
    load.audit(nodes[0])
    assert load.refusal_seconds == [] and "deadlock" not in (cluster.folder / "log").read_text()


def test_a_pool_is_never_granted_twice(start_nodes, postgres_url):
    nodes = start_nodes(
        3, postgres_url, settings(rules='pool = "gpu"\nvalidity = "100s"', more='[pools.gpu]\nrate = "10"')
    )
    gateways = [Gateway(node) for node in nodes]
    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(lambda n: gateways[n % 3].authorise(accountRef=f"u{n}").json(), range(120)))
    assert Counter(answer.get("grantedUnits") or answer["refusalReason"] for answer in answers) == {
        "100": 10,
        "NO_CAPACITY": 110,
    }


def test_a_waiting_call_wakes_when_another_node_frees_money(start_nodes, postgres_url, provider):
    one, other = start_nodes(2, postgres_url, ONE_DOLLAR)
    go_on = threading.Event()
    provider.stream(sse({"model": "house", "usage": {"prompt_tokens": 1, "completion_tokens": 1}}), go_on)
    with one.stream(max_tokens=9900) as stream, ThreadPoolExecutor() as pool:
        waiting = pool.submit(other.call)
        time.sleep(0.5)
        assert not waiting.done()
        go_on.set()
        stream.read()
        assert waiting.result(timeout=2).status_code == 200


def test_revocation_and_new_terms_reach_every_node_within_two_seconds(start_nodes, postgres_url):
    one, other = start_nodes(2, postgres_url, PLENTY)
    user = {
        "authorization": f"Bearer {one.cli('key', 'create', '--role', 'user', '--account', 'bo').strip()}"
    }
    assert other.call(headers=user).status_code == 200
    one.cli("key", "revoke", user["authorization"].split()[1])
    wait_until(lambda: other.call(headers=user).status_code == 401, 2)
    one.configure(PLENTY + '[models.newer]\nupstream = "mock"\ninput = "1"\noutput = "1"\n')
    wait_until(lambda: other.call(model="newer").status_code == 200, 2)


def test_a_stale_or_starter_file_does_not_undo_newer_terms(start_nodes, postgres_url, tmp_path):
    one, other = start_nodes(2, postgres_url, PLENTY)
    one.configure(ONE_DOLLAR)
    assert one.json("account", "create", "ana")["balance"] == "1"
    [late] = start_nodes(1, postgres_url, PLENTY)
    assert "tollbook publish" in late.log.read_text()
    assert [
        each.account()["balance"] for each in (other, late, Service(tmp_path / "laptop", None, postgres_url))
    ] == ["1"] * 3
    other.cli("publish")
    assert one.account()["balance"] == "1000"


@pytest.mark.parametrize("offset", ["+40d", "-40d"])
def test_a_node_with_a_wrong_clock_moves_no_lapse_and_no_window(start_nodes, postgres_url, provider, offset):
    library = subprocess.check_output(
        [program("faketime"), "-f", "+0", "printenv", "LD_PRELOAD"], text=True
    ).strip()
    [right] = start_nodes(1, postgres_url, ONE_DOLLAR)
    [wrong] = start_nodes(
        1, postgres_url, ONE_DOLLAR, LD_PRELOAD=library, FAKETIME=offset, DONT_FAKE_MONOTONIC="1"
    )
    provider.stream(sse({"model": "house"}), 60)
    with right.stream(max_tokens=1000):
        provider.delay = 0.6
        assert wrong.call(max_tokens=5000).status_code == 200
        assert wrong.account() == right.account() and right.account()["held"] != "0"
        [turn] = wrong.export()
    assert turn["outcome"] == "emitted"
    for field in ("submitted_at", "ended_at"):
        assert abs((datetime.now(UTC) - datetime.fromisoformat(turn[field])).total_seconds()) < 60


@pytest.mark.parametrize("statement", ["UPDATE {} SET at = 0", "DELETE FROM {}", "TRUNCATE {}"])
def test_history_is_append_only(postgres_url, statement):
    Story(open_database(postgres_url), plan('allowance = "5/month"')).spend(100)
    with psycopg.connect(postgres_url, autocommit=True) as other:
        for table in APPEND_ONLY:
            with pytest.raises(psycopg.Error, match=f"{table} is append-only"):
                other.execute(statement.format(table))


def test_a_newer_ledger_and_another_programs_database_are_refused(cluster, postgres_url):
    open_database(postgres_url).rows("UPDATE tollbook_format SET version = 999")
    with pytest.raises(TollbookError, match="newer Tollbook"):
        open_database(postgres_url)
    with cluster.database() as url, psycopg.connect(url, autocommit=True) as other:
        other.execute("CREATE TABLE accounts (id int)")
        with pytest.raises(TollbookError, match="not an empty"):
            open_database(url)


def test_errors_never_show_the_password(tmp_path):
    for url in (f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x", "postgresql://me:hunter2@[/x"):
        assert "hunter2" not in Service(tmp_path, None, url).fails("account", "list")


def test_odd_text_survives_the_bulk_path(start_nodes, postgres_url, provider):
    [node] = start_nodes(1, postgres_url, PLENTY)
    name = "o'; DROP TABLE turns; -- \\u0000 \\ %s ? $$ é"
    provider.reply(
        {"id": "a\u0000b", "model": "house", "usage": {"prompt_tokens": 0, "completion_tokens": 100}}
    )
    assert [node.call(headers=node.headers(name.encode())).status_code for _ in range(2)] == [200, 200]
    assert D(node.account(name)["charged"]) == provider.bill + D("0.01")
