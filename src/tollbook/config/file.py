"""The shape of `tollbook.toml`. The terms go into the ledger; the rest belongs to one node."""

import tomllib
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from tollbook.config.checks import check_terms
from tollbook.config.pulse_checks import check_pulse_terms
from tollbook.config.reader import SettingError, line_of, parse_toml, read
from tollbook.config.upstreams import Upstream, complete_upstreams
from tollbook.core.instants import DAY
from tollbook.core.terms import DEFAULT, Count, Fx, Group, Model, Plan, Pool, Tenant, Terms, TurnClass
from tollbook.errors import TollbookError

Port = Annotated[int, Meta(ge=0, le=65535)]


class Server(Struct, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8470
    pulse_port: Port = 8471
    rate_limit: Count = 50_000
    behind_proxy: bool = False
    tls_cert: str | None = None
    tls_key: str | None = None
    pulse_client_ca: str | None = None  # with it, Pulse asks every gateway for a certificate
    audit_retention_ms: int = field(default=30 * DAY, name="audit_retention")


class _File(Struct):
    currency: str = "USD"
    timezone: str = "UTC"
    default_plan: str | None = None
    review_contact: str | None = None
    database: str | None = None
    server: Server = Server()
    upstreams: dict[str, Upstream] = {}
    models: dict[str, Model] = {}
    classes: dict[str, TurnClass] = {}
    plans: dict[str, Plan] = {}
    groups: dict[str, Group] = {}
    pools: dict[str, Pool] = {}
    fx: dict[str, Fx] = {}
    tenants: dict[str, Tenant] = {}


class Config(Struct, frozen=True):
    terms: Terms
    server: Server
    upstreams: dict[str, Upstream]
    database: str | None


def load_config(path: Path) -> Config:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise TollbookError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return parse_config(text, str(path))


def parse_config(text: str, name: str = "tollbook.toml") -> Config:
    try:
        return _assemble(read(_File, parse_toml(text)))
    except tomllib.TOMLDecodeError as error:
        raise TollbookError(f"{name} is not valid TOML: {error}.") from None
    except SettingError as error:
        line = line_of(text, error.path)
        where = f"{name}, line {line}" if line else name
        key = ".".join(part for part in error.path if isinstance(part, str))
        raise TollbookError(f"{where}: {key}: {error}.") from None


def _assemble(file: _File) -> Config:
    if DEFAULT in file.tenants:
        raise SettingError("the default tenant's settings go at the top of the file", "tenants", DEFAULT)
    if (file.server.tls_cert is None) != (file.server.tls_key is None):
        raise SettingError("set both tls_cert and tls_key, or neither", "server")
    upstreams = complete_upstreams(file.upstreams)
    terms = Terms(
        currency=file.currency,
        timezone=file.timezone,
        tenants={DEFAULT: Tenant(file.default_plan, file.review_contact, file.groups, file.pools)}
        | file.tenants,
        plans=file.plans,
        classes={DEFAULT: TurnClass()} | file.classes,
        vendors={name: upstream.vendor for name, upstream in upstreams.items()},
        models=file.models,
        fx=file.fx,
    )
    check_terms(terms)
    check_pulse_terms(terms)
    return Config(terms, file.server, upstreams, file.database)
