import multiprocessing
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from tollbook import tls
from tollbook.errors import TollbookError


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def trusting(ca):
    context = ssl.create_default_context(cafile=ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1", "h2"])
    return context


def handshake(server, client, host="localhost"):
    """The agreed protocol, once both ends have accepted."""
    near, far = socket.socketpair()
    with near, far, ThreadPoolExecutor(1) as thread:
        accepting = thread.submit(server.wrap_socket, far, server_side=True)
        with client.wrap_socket(near, server_hostname=host) as secured, accepting.result():
            return secured.selected_alpn_protocol()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "::1"])
def test_the_certificate_passes_strict_verification(tmp_path, host):
    files = tls.ensure_local_tls(tmp_path)
    assert handshake(tls.server_context(files.certificate), trusting(files.ca), host) == "h2"


def test_it_also_passes_the_web_pki_profile(tmp_path):
    ca, leaf = (x509.load_pem_x509_certificate(path.read_bytes()) for path in tls.ensure_local_tls(tmp_path))
    verifier = PolicyBuilder().store(Store([ca])).build_server_verifier(x509.DNSName("localhost"))
    assert verifier.verify(leaf, []) == [leaf, ca]


def test_the_authority_cannot_vouch_for_another_host(tmp_path, monkeypatch):
    elsewhere = x509.SubjectAlternativeName([x509.DNSName("bank.example")])
    monkeypatch.setattr(tls, "_SERVER_EXTENSIONS", (*tls._SERVER_EXTENSIONS[:-1], (elsewhere, False)))
    files = tls.ensure_local_tls(tmp_path)
    with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree"):
        handshake(tls.server_context(files.certificate), trusting(files.ca), "bank.example")


def test_files_are_private_and_ca_pem_holds_no_key(tmp_path):
    folder = tmp_path / "tls"
    files = tls.ensure_local_tls(folder)
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    assert "PRIVATE" not in files.ca.read_text()


@pytest.mark.parametrize(("age_days", "renewed"), [(306, False), (308, True), (-2, True)])
def test_the_certificate_is_renewed_90_days_early(tmp_path, age_days, renewed):
    files = tls.ensure_local_tls(tmp_path, days_ago(age_days))
    before = files.certificate.read_bytes()
    tls.ensure_local_tls(tmp_path)
    assert (files.certificate.read_bytes() != before) == renewed
    assert handshake(tls.server_context(files.certificate), trusting(files.ca))


def test_a_renewed_authority_still_suits_clients_with_the_old_copy(tmp_path):
    files = tls.ensure_local_tls(tmp_path, days_ago(3600))
    old_client, old_ca = trusting(files.ca), files.ca.read_bytes()
    tls.ensure_local_tls(tmp_path)
    assert files.ca.read_bytes() != old_ca
    assert handshake(tls.server_context(files.certificate), old_client)


@pytest.mark.parametrize("name", ["ca.pem", "ca-key.pem", "localhost.pem"])
def test_a_missing_file_is_made_again(tmp_path, name):
    tls.ensure_local_tls(tmp_path)
    (tmp_path / name).unlink()
    files = tls.ensure_local_tls(tmp_path)
    assert handshake(tls.server_context(files.certificate), trusting(files.ca))


def _start_with_the_others(folder, barrier, seen):
    barrier.wait()
    seen.put(b"".join(path.read_bytes() for path in tls.ensure_local_tls(folder)))


def test_processes_that_start_at_once_agree(tmp_path):
    fork = multiprocessing.get_context("fork")
    barrier, seen = fork.Barrier(6), fork.Queue()
    processes = [
        fork.Process(target=_start_with_the_others, args=(tmp_path, barrier, seen)) for _ in range(6)
    ]
    for process in processes:
        process.start()
    assert len({seen.get(timeout=20) for _ in processes}) == 1
    for process in processes:
        process.join()


def test_mutual_tls_admits_only_the_named_authority(tmp_path, monkeypatch):
    ours = tls.ensure_local_tls(tmp_path / "server")
    monkeypatch.setattr(tls, "_SERVER_EXTENSIONS", tls._SERVER_EXTENSIONS[:2])  # Usable by a client.
    known, stranger = (tls.ensure_local_tls(tmp_path / name) for name in ("known", "stranger"))
    server, client = tls.server_context(ours.certificate, client_ca=known.ca), trusting(ours.ca)
    with pytest.raises(ssl.SSLError, match="did not return a certificate"):
        handshake(server, client)
    client.load_cert_chain(stranger.certificate)
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(server, client)
    client.load_cert_chain(known.certificate)
    assert handshake(server, client)


def test_tls_1_2_is_the_oldest_served(tmp_path):
    files = tls.ensure_local_tls(tmp_path)
    server, client = tls.server_context(files.certificate), trusting(files.ca)
    client.maximum_version = ssl.TLSVersion.TLSv1_2
    assert handshake(server, client) == "h2"
    assert server.minimum_version == ssl.TLSVersion.TLSv1_2


def test_damaged_files_name_the_cure(tmp_path):
    files = tls.ensure_local_tls(tmp_path)
    files.certificate.write_text("oops")
    with pytest.raises(TollbookError, match="Delete it"):
        tls.ensure_local_tls(tmp_path)
    with pytest.raises(TollbookError, match="Give PEM files"):
        tls.server_context(files.certificate)
