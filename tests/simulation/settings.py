"""Random terms, and the same terms as an operator would write them."""

from dataclasses import replace
from decimal import Decimal

from tests.simulation.model import terms as fixed
from tests.simulation.model.terms import ENDLESS, Bound, Plan, Price, Terms

# Each with a day on which its clocks change. Havana's and Santiago's do so at midnight.
ZONES = (
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("America/Havana", "2027-03-14"),
    ("America/Havana", "2027-11-07"),
    ("America/Santiago", "2027-04-04"),
    ("America/Santiago", "2027-09-05"),
    ("Australia/Lord_Howe", "2027-10-03"),
    ("Europe/Berlin", "2028-03-26"),
    ("Asia/Kathmandu", "2028-02-29"),  # no change of clocks, but a leap day
)
PLANS, GROUPS = ("p", "q", "r"), ("g", "h")

# These bounds never change, nor does whom they bind, so the ledger's rows alone show whether they held.
STEADY_PLAN, STEADY_LIMITS = "steady", (Bound(Decimal(6), "day"), Bound(Decimal(3), "20m rolling"))
STEADY_GROUP, STEADY_GROUP_LIMITS = "firm", (Bound(Decimal(10), "day"), Bound(Decimal(7), "5h rolling"))
ACCOUNTS = {
    "ana": (STEADY_PLAN, (STEADY_GROUP,)),
    "bo": ("p", (STEADY_GROUP, "g")),
    "cy": ("q", ("g", "h")),
    "di": ("r", ()),
}

_USUAL = {"90s rolling": 2, "20m rolling": 4, "5h rolling": 6, "day": 7, "week": 30, "month": 70}


def amount(rng, usual):
    return Decimal(rng.randint(usual * 30, usual * 200)) / 100


def bound(rng, windows=tuple(_USUAL), scale=1):
    window = rng.choice(windows)
    return Bound(amount(rng, _USUAL[window] * scale), window)


def limits(rng, scale=1):
    return tuple(bound(rng, (window,), scale) for window in rng.sample(tuple(_USUAL), rng.randint(0, 2)))


def price(rng, **rates):
    extras = {"per_turn": "0.03", "minimum": "0.2", "ceiling": "1.7", "block": "7"}
    chosen = {name: Decimal(value) for name, value in extras.items() if rng.random() < 0.3}
    if "per_unit" not in rates:
        chosen.pop("block", None)
    return Price(**chosen, **{name: Decimal(rng.choice(values)) for name, values in rates.items()})


def plan(rng, zone):
    kind = rng.choices(("allowance", "top-ups", "unlimited"), (7, 2, 1))[0]
    return Plan(
        allowance=bound(rng, ("day", "day", "week", "month")) if kind == "allowance" else None,
        unlimited=kind == "unlimited",
        limits=limits(rng),
        max_unbilled=bound(rng, ("day", "20m rolling")),
        max_concurrent=rng.choice((3, 1000, 1000)),
        shadow=rng.random() < 0.1,
        timezone=rng.choice((zone, zone, "UTC")),
        call=price(rng, cost_multiplier=("1", "1.2", "1.00000000005")),
        chat=price(rng, per_unit=("0.01", "0.007", "0.0133333")),
        ping=Decimal(rng.choice(("0.05", "0.25"))),
    )


def _steady_plan(rng, zone):
    return replace(plan(rng, zone), limits=STEADY_LIMITS, timezone=zone)


def first_terms(rng, zone):
    plans = {name: plan(rng, zone) for name in PLANS} | {STEADY_PLAN: _steady_plan(rng, zone)}
    return Terms(zone, plans, {name: limits(rng, 2) for name in GROUPS} | {STEADY_GROUP: STEADY_GROUP_LIMITS})


def next_terms(rng, terms):
    other, name = first_terms(rng, terms.timezone), rng.choice([*terms.plans, *GROUPS])
    if name in GROUPS:
        return replace(terms, groups=terms.groups | {name: other.groups[name]})
    return replace(terms, plans=terms.plans | {name: other.plans[name]})


def toml(terms):
    envelope = f'validity = "{fixed.VALIDITY}ms"\nmax_runtime = "{fixed.MAX_RUNTIME}ms"'
    return "\n".join(
        [
            f'timezone = "{terms.timezone}"',
            f"[classes.default]\n{envelope}\nmin_output = {fixed.MIN_OUTPUT}",
            f'idle = "{fixed.IDLE}ms"\nwait = "{fixed.WAIT}ms"',
            f'[classes.chat]\n{envelope}\nmax_calls = {fixed.MAX_CALLS}\ngrant = "{fixed.GRANT}"',
            f"units = {_table(fixed.WEIGHTS)}",
            *(f"[groups.{name}]\nlimits = {_list(bounds)}" for name, bounds in terms.groups.items()),
            *(_plan_toml(name, plan) for name, plan in terms.plans.items()),
        ]
    )


def _plan_toml(name, plan):
    allowance = "unlimited" if plan.unlimited else plan.allowance
    return f"""
        [plans.{name}]
        {f'allowance = "{allowance}"' if allowance else ""}
        limits = {_list(plan.limits)}
        max_unbilled = "{plan.max_unbilled}"
        max_concurrent = {plan.max_concurrent}
        gate = "{"shadow" if plan.shadow else "enforcing"}"
        timezone = "{plan.timezone}"
        prices.default = {_table(vars(plan.call))}
        prices.chat = {_table(vars(plan.chat))}
        prices.ping = {_table({"flat": plan.ping})}
    """


def _table(values):
    return "{" + ", ".join(f'{key} = "{x}"' for key, x in values.items() if x and x != ENDLESS) + "}"


def _list(bounds):
    return str([str(bound) for bound in bounds])
