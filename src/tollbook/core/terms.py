"""The terms of business from `tollbook.toml`: plans, classes, groups, rates and FX. See docs/configuration.md."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tollbook.core.instants import HOUR, MINUTE
from tollbook.core.money import ONE, ZERO
from tollbook.core.price import Price
from tollbook.core.windows import Limit

DEFAULT = "default"  # the tenant, the class and the price that always exist
MAINTENANCE = "maintenance"  # Turn Accounting 4.2; without a table of its own, it is like the default class

Count = Annotated[int, Meta(ge=1, le=10**9)]
Lane = Literal["frontier", "offload", "local"]
Basis = Literal["model_derived", "shape_derived", "customer_selected"]
Component = Literal[
    "inference_input_uncached",
    "inference_input_cached_read",
    "inference_cache_write",
    "inference_output",
    "inference_reasoning",
    "guard",
    "retrieval",
    "tool_execution",
    "infrastructure",
]


class UnitCost(Struct, frozen=True):
    """What one unit of a Pulse meter costs the operator."""

    component: Component
    per_unit: Decimal


class TurnClass(Struct, frozen=True):
    """The envelope of a kind of turn."""

    max_context: Count = 2_000_000
    max_iterations: Count = 1000
    max_output: Count = 128_000
    max_runtime_ms: int = field(default=4 * HOUR, name="max_runtime")
    max_cost: Decimal | None = None
    on_breach: Literal["truncate", "refuse"] = "truncate"
    basis: Basis = "customer_selected"
    validity_ms: int = field(default=5 * MINUTE, name="validity")
    # The gateway
    default_output: Count = 32_768
    min_output: Count = 64
    wait_ms: int = field(default=2 * MINUTE, name="wait")
    idle_ms: int = field(default=15 * MINUTE, name="idle")
    on_disconnect: Literal["finish", "abort"] = "finish"
    unbounded_hold: Decimal | None = None
    capture_text: bool = False
    # Pulse
    units: dict[str, Decimal] = {}
    grant: Decimal | None = None
    max_calls: Count = 1000
    pool: str | None = None
    inflation: Decimal | None = None
    signatures: bool = False
    costs: dict[str, UnitCost] = {}


class Velocity(Struct, frozen=True):
    """The most turns started, and money charged, in any minute."""

    actions: Count | None = None
    charged: Decimal | None = None


class Plan(Struct, frozen=True):
    allowance: Limit | Literal["unlimited"] | None = None
    limits: tuple[Limit, ...] = ()
    max_concurrent: Count = 1000
    gate: Literal["enforcing", "shadow"] = "enforcing"
    max_unbilled: Limit | None = None
    priority: bool = False
    timezone: str | None = None
    velocity: Velocity | None = None
    models: tuple[str, ...] | None = None
    prices: dict[str, Price] = field(default_factory=lambda: {DEFAULT: Price(cost_multiplier=ONE)})

    @property
    def unbilled_limit(self) -> Limit:
        if self.max_unbilled:
            return self.max_unbilled
        if isinstance(self.allowance, Limit) and self.allowance.amount:
            return self.allowance
        return _DEFAULT_UNBILLED


_DEFAULT_UNBILLED = Limit(Decimal(5), "day")


class Group(Struct, frozen=True):
    label: str | None = None
    limits: tuple[Limit, ...] = ()
    timezone: str | None = None
    anchor: date | None = None
    velocity: Velocity | None = None
    models: tuple[str, ...] | None = None


class Pool(Struct, frozen=True):
    """Serving capacity, in pooled units a second."""

    rate: Decimal
    min_rate: Decimal = ONE
    window_ms: int = field(default=MINUTE, name="window")
    priority_rate: Decimal = ZERO  # the share that only priority plans may take


class Tenant(Struct, frozen=True):
    default_plan: str | None = None
    review_contact: str | None = None
    groups: dict[str, Group] = {}
    pools: dict[str, Pool] = {}


class Model(Struct, frozen=True):
    """A model that the catalogue lacks, or negotiated rates. Token rates are for a million tokens."""

    upstream: tuple[str, ...] = ()  # in the order of failover
    rates_from: str | None = None
    input: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_long: Decimal | None = None
    output: Decimal | None = None
    reasoning: Decimal | None = None
    audio_input: Decimal | None = None
    audio_cache_read: Decimal | None = None
    audio_output: Decimal | None = None
    search: Decimal | None = None  # for a thousand searches
    file_search: Decimal | None = None  # likewise
    tiers: dict[str, Decimal] = {}  # each as a multiple of the standard rates
    currency: str = "USD"
    context: Count | None = None
    max_output: Count | None = None
    lane: Lane = "frontier"


class Vendor(Struct, frozen=True):
    """The part of an upstream that decides its rates."""

    provider: str
    discount: Decimal = ZERO
    surcharge: Decimal = ZERO
    aliases: dict[str, str] = {}  # its own names for models


class Fx(Struct, frozen=True):
    rate: Decimal
    source: str = "tollbook.toml"


class Terms(Struct, frozen=True):
    currency: str = "USD"
    timezone: str = "UTC"
    tenants: dict[str, Tenant] = {}
    plans: dict[str, Plan] = {}
    classes: dict[str, TurnClass] = {}
    vendors: dict[str, Vendor] = {}
    models: dict[str, Model] = {}
    fx: dict[str, Fx] = {}
