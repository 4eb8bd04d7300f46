"""Transport, and the gates of Pulse 3.5. Each gate is shown a request that a later gate would also refuse."""

import socket
import ssl
import warnings
from dataclasses import replace

import httpx2

from tollbook.conform.checks import Checklist, Failed, Skipped, require, same
from tollbook.conform.server.probe import Probe, fresh_id, has
from tollbook.pulse import wire
from tollbook.pulse.wire import ErrorCode

CHECKS = Checklist[Probe]()

_BURST = 500


def _handshake(probe: Probe, context: ssl.SSLContext) -> str | None:
    """The application protocol that was agreed."""
    url = httpx2.URL(probe.target.url)
    with (
        socket.create_connection((url.host, url.port or 443), timeout=5) as plain,
        context.wrap_socket(plain, server_hostname=url.host) as secured,
    ):
        return secured.selected_alpn_protocol()


@CHECKS.add("4.1")
def refuses_plaintext(probe: Probe) -> None:
    """Plain HTTP on the same port does not reach the gates."""
    url = httpx2.URL(probe.target.url)
    plain = url.copy_with(scheme="http", port=url.port or 443, path=wire.AUTHORISE_PATH)
    try:  # With no key, which must never travel in the clear.
        status = httpx2.post(plain, json=probe.authorise().document, timeout=5, trust_env=False).status_code
    except httpx2.HTTPError:
        return
    require(status not in (200, 401), f"a plaintext request was answered {status}")


@CHECKS.add("4.1")
def refuses_old_tls(probe: Probe) -> None:
    """A handshake below TLS 1.2 fails."""
    context = probe.target.tls()
    context.set_ciphers("ALL:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    try:
        _handshake(probe, context)
    except OSError as error:
        if getattr(error, "reason", None) in ("NO_PROTOCOLS_AVAILABLE", "NO_CIPHERS_AVAILABLE"):
            raise Skipped("this machine's OpenSSL cannot offer TLS 1.1") from None
    else:
        raise Failed("the server accepted TLS 1.1 or older")


@CHECKS.add("13.5", ruling=True)
def offers_http2(probe: Probe) -> None:
    """The TLS handshake offers HTTP/2."""
    context = probe.target.tls()
    context.set_alpn_protocols(["h2", "http/1.1"])
    try:
        same("the agreed protocol", _handshake(probe, context), "h2")
    except OSError as error:
        raise Failed(f"the handshake failed: {error!r}") from None


@CHECKS.add("3.5, 4.1")
def method_gate(probe: Probe) -> None:
    """Any method but POST is 405, before the content type and the key."""
    for request in probe.both():
        for method in ("GET", "PUT", "DELETE"):
            wrong = replace(request, method=method, content_type="text/plain", key=None, raw=b"")
            probe.rejects(method, wrong, ErrorCode.METHOD_NOT_ALLOWED)


@CHECKS.add("3.5, 4.1")
def content_type_gate(probe: Probe) -> None:
    """Any content type but JSON is 415, before the key."""
    for request in probe.both():
        for media in ("text/plain", "application/jsonl"):
            probe.rejects(media, replace(request, content_type=media, key=None), ErrorCode.UNSUPPORTED_MEDIA)


@CHECKS.add("4.1", ruling=True)
def content_type_parameters(probe: Probe) -> None:
    """application/json may carry parameters."""
    probe.expect(replace(probe.authorise(), content_type="application/json; charset=utf-8"), wire.Grant)


@CHECKS.add("3.5, 4.2")
def key_gate(probe: Probe) -> None:
    """A missing or unknown key is 401, before ownership and parsing."""
    for request in probe.both():
        for what, key in (("no key", None), ("an unknown key", fresh_id())):
            for variant in (request, request.but(tenantRef=fresh_id(), surprise=1)):
                probe.rejects(what, replace(variant, key=key), ErrorCode.UNAUTHORIZED)


@CHECKS.add("4.2", ruling=True)
def role_gate(probe: Probe) -> None:
    """A valid key that is not a gateway's is 403."""
    for request in probe.both():
        probe.rejects(
            "another role", replace(request, key=probe.target.given("other_role_key")), ErrorCode.FORBIDDEN
        )


@CHECKS.add("15.2")
def tenant_gate(probe: Probe) -> None:
    """A tenant that the key is not bound to is 403."""
    for request in probe.both():
        probe.rejects("another tenant", request.but(tenantRef=fresh_id()), ErrorCode.FORBIDDEN)


@CHECKS.add("3.5", ruling=True)
def tenant_before_parsing(probe: Probe) -> None:
    """Where a malformed body's tenant can be read, 403 wins over 400."""
    for request in probe.both():
        probe.rejects("another tenant", request.but(tenantRef=fresh_id(), surprise=1), ErrorCode.FORBIDDEN)


@CHECKS.add("15.3")
def ownership_gate(probe: Probe) -> None:
    """Another gateway cannot report on an Action, replay its Authorise or open its child."""
    key, action = probe.target.given("other_gateway_key"), probe.open()
    for what, request in {
        "a Report": action.report(action.call(1), final=True),
        "a replay": action.authorise,
        "a child": probe.authorise(parentActionId=action.authorise.document["actionId"]),
    }.items():
        probe.rejects(what, replace(request, key=key), ErrorCode.FORBIDDEN)
    has(action.cycle(), accepted_cumulative=action.meter(0), grant_seq=2)


@CHECKS.add("3.5", ruling=True)
def ownership_before_parsing(probe: Probe) -> None:
    """Where a malformed body names another gateway's Action, 403 wins over 400."""
    key = probe.target.given("other_gateway_key")
    probe.rejects("a Report", replace(probe.open().report().but(surprise=1), key=key), ErrorCode.FORBIDDEN)


@CHECKS.add("15.1")
def rotated_key(probe: Probe) -> None:
    """A second key of the same gateway can close its Actions."""
    key = probe.target.given("same_gateway_key")
    probe.expect(replace(probe.open().report(final=True), key=key), wire.Settled)


@CHECKS.add("3.5, 15.5")
def rate_gate(probe: Probe) -> None:
    """A key over its rate gets 429: after ownership, before parsing."""
    malformed = replace(probe.stray_report().but(surprise=1), key=probe.target.given("limited_key"))
    foreign = malformed.without("surprise").but(tenantRef=fresh_id())
    for _ in range(_BURST):
        if (response := probe.send_once(malformed)).status_code != 400:
            probe.failure("a burst", response, ErrorCode.RATE_LIMITED)
            probe.failure("another tenant, over the rate", probe.send_once(foreign), ErrorCode.FORBIDDEN)
            return
    raise Failed(f"{_BURST} malformed requests in a row drew no 429")


@CHECKS.add("3.5")
def identity_gate(probe: Probe) -> None:
    """An unknown Action, an unknown grant and another Action's grant are 404, after parsing."""
    mine, other = probe.open(), probe.open()
    for what, request in {
        "an unknown Action": mine.report().but(actionId=fresh_id()),
        "an unknown grant": mine.authorise.report(fresh_id()),
        "another Action's grant": mine.authorise.report(other.grant.grant_id),
    }.items():
        probe.rejects(what, request, ErrorCode.NOT_FOUND)
        probe.rejects(f"{what}, malformed", request.but(final="yes"))


@CHECKS.add("13.1")
def errors_change_nothing(probe: Probe) -> None:
    """A refused Report merges nothing, a refused Authorise claims no id, and neither shows Action state."""
    action = probe.open()
    for units in ({action.unit: "1.0"}, {"undeclared": "1"}):
        bad = {"callId": "c2", "units": units}
        probe.rejects(f"the units {units}", action.report(action.call(5), bad, final=True))
        leaked = probe.last_members() & {"actionLive", "currentGrantSeq", "currentGrantId", "unattributable"}
        require(not leaked, f"the error carries {sorted(leaked)}")
    has(action.cycle(), accepted_cumulative=action.meter(0), grant_seq=2)
    unclaimed = probe.authorise()
    probe.rejects("a bad estimate", unclaimed.but(estimate={action.unit: 1}))
    probe.expect(unclaimed, wire.Grant)
