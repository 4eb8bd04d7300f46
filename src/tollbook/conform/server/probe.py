"""The suite's hands: it builds requests as plain JSON, so that it can send wrong ones, and judges replies."""

import json
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

import httpx2

from tollbook.conform.checks import Failed, Skipped, require, same
from tollbook.core.money import ONE, ZERO, text
from tollbook.errors import TollbookError
from tollbook.pulse import wire

A = TypeVar("A", bound=wire.Answer)
Json = dict[str, Any]

_TIMEOUT_S = 10
_RATE_LIMIT_RETRIES = 5


@dataclass(frozen=True)
class Target:
    """What the suite is told about a server. Each field is the command's option of the same name."""

    url: str
    key: str = field(repr=False)
    tenant: str
    account: str
    action_type: str
    ca: Path | None = None
    client_cert: Path | None = None
    flat_type: str | None = None
    lapse_type: str | None = None
    empty_account: str | None = None
    other_gateway_key: str | None = field(default=None, repr=False)
    same_gateway_key: str | None = field(default=None, repr=False)
    other_role_key: str | None = field(default=None, repr=False)
    limited_key: str | None = field(default=None, repr=False)
    max_wait: float = 30

    def given(self, option: str) -> str:
        if value := getattr(self, option):
            return str(value)
        raise Skipped(f"needs --{option.replace('_', '-')}")

    @property
    def keys(self) -> list[str]:
        return [key for name, key in vars(self).items() if name.endswith("key") and key]

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.client_cert:
                context.load_cert_chain(self.client_cert)
        except OSError as error:
            raise TollbookError(
                f"Cannot read --ca or --client-cert: {error.strerror}. Give PEM files."
            ) from None
        return context


@dataclass(frozen=True)
class Request:
    path: str
    document: Json
    key: str | None = field(repr=False)
    method: str = "POST"
    content_type: str = "application/json"
    raw: bytes | None = None
    """Sent instead of the document."""

    @property
    def body(self) -> bytes:
        return json.dumps(self.document).encode() if self.raw is None else self.raw

    @property
    def malformed(self) -> wire.ErrorCode:
        is_authorise = self.path == wire.AUTHORISE_PATH
        return wire.ErrorCode.MALFORMED_REQUEST if is_authorise else wire.ErrorCode.MALFORMED_REPORT

    def but(self, **members: object) -> Self:
        return replace(self, document=self.document | members)

    def without(self, member: str) -> Self:
        return replace(
            self, document={name: value for name, value in self.document.items() if name != member}
        )

    def report(self, grant_id: str, *calls: Json, final: bool = False) -> Self:
        """A Report on the Action that this request names."""
        ids = {name: self.document[name] for name in ("schemaVersion", "actionId", "tenantRef", "accountRef")}
        document = ids | {"final": final, "calls": list(calls)}
        return replace(self, path=wire.REPORT_PATH.format(grant_id=grant_id), document=document)


def fresh_id() -> str:
    return f"conform-{uuid4().hex}"


class Probe:
    def __init__(self, target: Target) -> None:
        if not target.url.startswith("https://"):
            raise TollbookError("Pulse runs only over TLS. Give a URL such as https://localhost:8471.")
        if not all(key.isascii() and key.isprintable() and " " not in key for key in target.keys):
            raise TollbookError("A key has a space, newline or other stray character. Remove it.")
        self.target = target
        self.responses: list[httpx2.Response] = []
        self._closers: dict[str, Request] = {}
        self._http = httpx2.Client(
            base_url=target.url, verify=target.tls(), timeout=_TIMEOUT_S, trust_env=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_actions()
        self._http.close()

    def authorise(self, **members: object) -> Request:
        """A valid Authorise for a new Action."""
        target = self.target
        ids = {"actionId": fresh_id(), "tenantRef": target.tenant, "accountRef": target.account}
        document = {"schemaVersion": 1, **ids, "actionType": target.action_type, **members}
        return Request(wire.AUTHORISE_PATH, document, target.key)

    def stray_report(self, *calls: Json) -> Request:
        """A valid Report on no Action. Its 404 shows that it passed the parser, and nothing is charged."""
        return self.authorise().report(fresh_id(), *calls)

    def both(self) -> tuple[Request, Request]:
        return self.authorise(), self.stray_report()

    def open(self, **members: object) -> "Action":
        request = self.authorise(**members)
        return Action(self, request, self.expect(request, wire.Grant))

    def send_once(self, request: Request) -> httpx2.Response:
        headers = {"content-type": request.content_type}
        if request.key:
            headers["authorization"] = f"Bearer {request.key}"
        try:
            response = self._http.request(request.method, request.path, content=request.body, headers=headers)
        except httpx2.HTTPError as error:
            raise Failed(f"no response: {error!r}") from None
        self.responses.append(response)
        self._note_opening(request, response)
        return response

    def send(self, request: Request) -> httpx2.Response:
        """Waits out the rate limit, which is not what the caller is testing."""
        for _ in range(_RATE_LIMIT_RETRIES):
            if (response := self.send_once(request)).status_code != 429:
                return response
            time.sleep(1)
        return self.send_once(request)

    def answer(self, request: Request) -> wire.Answer:
        """Send, and require a valid 200 that echoes the version."""
        response = self.send(request)
        require(response.status_code == 200, f"expected 200, got {self.describe(response)}")
        read = wire.read_decision if request.path == wire.AUTHORISE_PATH else wire.read_directive
        try:
            answer = read(response.content)
        except ValueError as defect:
            raise Failed(f"invalid response: {defect}") from None
        same("schemaVersion", answer.schema_version, request.document["schemaVersion"])
        return answer

    def expect(self, request: Request, shape: type[A]) -> A:
        answer = self.answer(request)
        if not isinstance(answer, shape):
            reason = getattr(answer, "refusal_reason", None) or getattr(answer, "stop_reason", "")
            raise Failed(f"expected {shape.__name__}, got {type(answer).__name__} {reason}".strip())
        return answer

    def rejects(self, what: str, request: Request, code: wire.ErrorCode | None = None) -> wire.Failure:
        """Send, and require this error: by default, the 400 that suits the path."""
        return self.failure(what, self.send(request), code or request.malformed)

    def failure(self, what: str, response: httpx2.Response, code: wire.ErrorCode) -> wire.Failure:
        status = wire.HTTP_STATUS[code]
        require(response.status_code == status, f"{what}: expected {status}, got {self.describe(response)}")
        try:
            failure = wire.read_failure(response.content)
        except ValueError as defect:
            raise Failed(f"{what}: invalid error envelope: {defect}") from None
        same(f"{what}: errorCode", failure.error_code, code.value)
        return failure

    def describe(self, response: httpx2.Response) -> str:
        said = response.text
        for key in self.target.keys:
            said = said.replace(key, "[key]")
        return f"{response.status_code} {said[:200]!r}"

    def last_members(self) -> set[str]:
        """The member names of the latest response, for rules about what must be absent."""
        return set(self.responses[-1].json())

    def preflight(self) -> None:
        """Tell a wrong option from a wrong server, before blaming the server sixty times."""
        try:
            response = self.send(self.authorise())
        except Failed as failure:
            raise TollbookError(f"{self.target.url} gave {failure}. Check the URL and --ca.") from None
        if response.status_code in (401, 403, 404):
            raise TollbookError(
                f"The server said {self.describe(response)}. Check the URL, --key and --tenant."
            )
        with suppress(ValueError):
            decision = wire.read_decision(response.content)
            if not isinstance(decision, wire.Grant):
                said = decision.refusal_reason if isinstance(decision, wire.Refuse) else "a flat price"
                raise TollbookError(
                    f"Authorising {self.target.action_type!r} for {self.target.account!r} gave {said}. "
                    "Choose an --account with funds and an --action-type that is priced by its units."
                )
        self.close_actions()

    def close_actions(self) -> None:
        while self._closers:
            with suppress(Failed):
                self.send(self._closers.popitem()[1])

    def _note_opening(self, request: Request, response: httpx2.Response) -> None:
        """Even an Action that should never have opened is closed, so that it holds no funds."""
        if request.path == wire.AUTHORISE_PATH:
            with suppress(ValueError, KeyError):
                if isinstance(grant := wire.read_decision(response.content), wire.Grant):
                    closer = request.report(grant.grant_id, final=True).but(schemaVersion=1)
                    self._closers.setdefault(request.document["actionId"], replace(closer, raw=None))


class Action:
    """An Action that the suite opened. It uses a sliver of the grant at a time, all in one unit."""

    def __init__(self, probe: Probe, authorise: Request, opening: wire.Grant) -> None:
        self.probe = probe
        self.authorise = authorise
        self.opening = opening
        self.grant: wire.GrantAnswer = opening
        self.received_at = time.monotonic()
        self.weights = wire.read_units(opening.unit_weights)
        self.unit = next(unit for unit, weight in self.weights.items() if weight)
        steps = Decimal(opening.report_at) // (100 * sum(self.weights.values()) * wire.STEP)
        self.sliver = max(wire.STEP, min(ONE, steps * wire.STEP))

    def call(self, slivers: int, call_id: str = "c1") -> Json:
        return {"callId": call_id, "units": {self.unit: text(slivers * self.sliver)}}

    def meter(self, slivers: int) -> dict[str, str]:
        """The complete map that the server should hold."""
        return wire.write_units(dict.fromkeys(self.weights, ZERO) | {self.unit: slivers * self.sliver})

    def report(self, *calls: Json, final: bool = False, stale: bool = False) -> Request:
        """On the latest grant or, if `stale`, the first."""
        return self.authorise.report((self.opening if stale else self.grant).grant_id, *calls, final=final)

    def cycle(self, *calls: Json) -> wire.Continue:
        return self.advance(self.report(*calls))

    def advance(self, report: Request) -> wire.Continue:
        self.grant = answer = self.probe.expect(report, wire.Continue)
        return answer

    def close(self, *calls: Json) -> wire.Settled:
        return self.probe.expect(self.report(*calls, final=True), wire.Settled)


def has(answer: wire.Answer, **expected: object) -> None:
    """Require members of an answer, and name any that differs as the wire does."""
    names = dict(zip(answer.__struct_fields__, answer.__struct_encode_fields__, strict=True))
    for member, value in expected.items():
        same(names[member], getattr(answer, member), value)
