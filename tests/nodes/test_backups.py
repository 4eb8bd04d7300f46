"""`backup`, `restore` and `migrate`, between every pair of stores."""

import pytest

from tests.nodes.load import SETTINGS, Load
from tests.pulse.test_listener import Gateway
from tests.support.service import Service
from tollbook.errors import TollbookError
from tollbook.store.sqlite import Sqlite
from tollbook.store.transfer import copy_ledger


def contents(service):
    return [service.export(what) for what in ("turns", "spans", "movements")], service.json("account", "list")


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_backup_taken_under_load_restores_whole_into_an_empty_home(
    service, cluster, provider, tmp_path, into
):
    with Load([service.start(SETTINGS)]) as load:
        load.progresses()
        acknowledged = set(load.delivered)
        copied = service.json("backup", tmp_path / "backup.db")
        load.progresses()
    assert (tmp_path / "backup.db").stat().st_mode & 0o077 == 0

    with cluster.database() as url:
        restored = Service(tmp_path / "restored", provider, url if into == "postgres" else None)
        assert restored.json("restore", tmp_path / "backup.db") == copied
        originals = {turn["turn_id"]: turn for turn in service.export()}
        assert all(originals[turn["turn_id"]] == turn for turn in restored.export()[: copied["records"]])
        assert acknowledged <= {span["response_id"] for span in restored.export("spans")}
        restored.key = service.key
        try:
            assert restored.start().call().status_code == 200  # with the same keys, plans and upstreams
        finally:
            restored.stop()


def test_migrating_keeps_everything_even_an_open_action_and_retires_the_old_file(
    tmp_path, provider, postgres_url
):
    old = Service(tmp_path, provider).start(SETTINGS)
    try:
        old.call()
        grant = Gateway(old).authorise().json()["grantId"]
        before = contents(old)
        assert "Stop it first" in old.fails("migrate", postgres_url)
        old.process.terminate()
        old.process.wait()
        assert old.json("migrate", postgres_url)["records"] == 1
        assert "was migrated" in old.fails("account", "list") and "already" in old.fails(
            "migrate", postgres_url
        )

        old.configure(f'database = "{postgres_url}"\n{SETTINGS}')
        assert contents(old) == before
        assert Gateway(old.start()).report(grant, final=True).json()["directive"] == "SETTLED"
        assert old.call().status_code == 200
    finally:
        old.stop()


def test_nothing_is_overwritten(service, tmp_path, database_url):
    service.configure(SETTINGS).cli("credit", "add", "ana", "1")
    service.cli("backup", tmp_path / "backup.db")
    service.cli("credit", "add", "ana", "2")
    (tmp_path / "notes.txt").write_text("not a ledger, but long enough to be read as one. " * 9)
    assert "exists already" in service.fails("backup", tmp_path / "backup.db")
    assert "holds a ledger" in service.fails("restore", tmp_path / "backup.db")
    assert "no ledger or backup" in service.fails("restore", tmp_path / "absent.db")
    assert "not a database" in service.fails("restore", tmp_path / "notes.txt")
    assert service.account()["balance"] == "1000003"
    if not database_url:
        service.cli("restore", tmp_path / "backup.db", "--set-aside")
        [aside] = service.home.glob("ledger-set-aside-*.db")
        assert [Service(tmp_path, None, path).account()["balance"] for path in (None, str(aside))] == [
            "1000001",
            "1000003",
        ]


def test_a_copy_that_differs_is_not_kept(begin, database, tmp_path, monkeypatch):
    begin(SETTINGS).spend(100)
    target = Sqlite(tmp_path / "copy.db")
    write = target.write
    monkeypatch.setattr(
        target,
        "write",
        lambda parts: write([(sql, rows[1:] if "spans" in sql else rows) for sql, rows in parts]),
    )
    with database.transaction(write=False), pytest.raises(TollbookError, match="spans differs"):
        copy_ledger(database, target)
    assert target.rows("SELECT * FROM turns") == []
