"""What must never be on the wire (Pulse 15.1, 15.7), looked for in every response of the run."""

import re
from collections.abc import Iterator
from contextlib import suppress

from tollbook.conform.checks import Checklist, require
from tollbook.conform.server.probe import Probe

CHECKS = Checklist[Probe]()

_MONEY = re.compile("amount|balance|charge|cost|credit|currency|fund|money|price|spen[dt]|usd", re.IGNORECASE)
_UNIT_MAPS = ("units", "unitWeights", "acceptedCumulative", "baselineCumulative", "meterCumulative")


def _member_names(value: object) -> Iterator[str]:
    """Unit names are left out: an operator may well call a unit "credits"."""
    if isinstance(value, dict):
        yield from value
        value = [member for name, member in value.items() if name not in _UNIT_MAPS]
    if isinstance(value, list):
        for item in value:
            yield from _member_names(item)


@CHECKS.add("15.7")
def no_money(probe: Probe) -> str:
    """No member of any response is named for a balance, a price or a currency."""
    action = probe.open()
    action.cycle(action.call(1))
    action.close()
    for response in probe.responses:
        with suppress(ValueError):
            named = sorted(filter(_MONEY.search, _member_names(response.json())))
            require(not named, f"a response has {named}")
    return f"{len(probe.responses)} responses"


@CHECKS.add("15.1")
def no_key_echoed(probe: Probe) -> None:
    """No response repeats a key."""
    probe.send(probe.authorise(tenantRef="not a tenant"))
    for response in probe.responses:
        said = " ".join([response.text, *response.headers.values()])
        sent = response.request.headers.get("authorization", "").removeprefix("Bearer ")
        require(not sent or sent not in said, f"a {response.status_code} response repeats the request's key")
