"""The cumulative meter and the pool (Pulse 7.2, 7.3)."""

from decimal import Decimal
from itertools import pairwise

from tollbook.conform.checks import Checklist, Skipped, same
from tollbook.conform.server.probe import Action, Probe, has
from tollbook.core.money import ZERO, text
from tollbook.pulse import wire

CHECKS = Checklist[Probe]()


def _settles_differences(action: Action, meters: list[wire.Units]) -> None:
    for before, after in pairwise([{}, *meters]):
        cycle = action.cycle({"callId": "c1", "units": wire.write_units(after)})
        has(
            cycle,
            cycle_pooled_units=text(wire.pooled(after, action.weights) - wire.pooled(before, action.weights)),
        )


@CHECKS.add("7.2")
def max_merge(probe: Probe) -> None:
    """Totals are cumulative for each Call: a lower or missing value changes nothing, and Calls add up."""
    action = probe.open()
    action.cycle(action.call(3))
    lower = action.cycle(action.call(1))
    has(lower, accepted_cumulative=action.meter(3), cycle_pooled_units="0")
    same(
        "the accepted Call",
        [call.units.get(action.unit) for call in lower.accepted_calls],
        [text(3 * action.sliver)],
    )
    has(action.cycle({"callId": "c1", "units": {}}), accepted_cumulative=action.meter(3))
    second = action.cycle(action.call(2, "c2"))
    has(second, accepted_cumulative=action.meter(5))
    same("the accepted Calls", [call.call_id for call in second.accepted_calls], ["c2"])


@CHECKS.add("7.3, B.1", ruling=True)
def accepted_calls_are_complete(probe: Probe) -> None:
    """Each accepted Call lists every declared unit, and a Report that settles nothing has no such list."""
    action = probe.open()
    has(action.close(action.call(2)), accepted_calls=[wire.AcceptedCall("c1", action.meter(2))])
    probe.expect(action.report(action.call(1)), wire.Settled)
    same("acceptedCalls being present", "acceptedCalls" in probe.last_members(), False)


@CHECKS.add("7.2, 7.3")
def pooled_cycles(probe: Probe) -> None:
    """A cycle is the difference of weighted totals over all units, exactly and before any blocks."""
    action = probe.open()
    meters = [
        {unit: cycle * (action.sliver + place * wire.STEP) for place, unit in enumerate(action.weights, 1)}
        for cycle in (1, 2, 7)
    ]
    _settles_differences(action, meters)


@CHECKS.add("7.2")
def rounds_totals_half_up(probe: Probe) -> None:
    """Each unit's total is rounded half up to 6 places. A difference is never rounded."""
    action = probe.open()
    fractional = {unit: weight % 1 for unit, weight in action.weights.items() if weight % 1}
    if not fractional:
        raise Skipped("nothing rounds under whole weights; needs an --action-type with a weight such as 2.5")
    # Step by millionths, and land on exact halves where a weight has them: there half-even differs.
    halves = [
        n for n in range(1, 2001) if any(n * part % 1 == Decimal("0.5") for part in fractional.values())
    ]
    steps = sorted({*range(1, 7), *halves[:4]})
    _settles_differences(
        action,
        [dict.fromkeys(action.weights, ZERO) | dict.fromkeys(fractional, n * wire.STEP) for n in steps],
    )


@CHECKS.add("7.2")
def rounds_the_action_not_each_call(probe: Probe) -> None:
    """The same usage pools to the same total as one Call or as several."""
    whole, split = probe.open(), probe.open()
    part = dict.fromkeys(whole.weights, whole.sliver + wire.STEP)
    total = wire.add_units(part, part, part)
    expected = text(wire.pooled(total, whole.weights))
    has(whole.close({"callId": "c1", "units": wire.write_units(total)}), cycle_pooled_units=expected)
    calls = [{"callId": f"c{n}", "units": wire.write_units(part)} for n in range(3)]
    has(split.close(*calls), cycle_pooled_units=expected, accepted_cumulative=wire.write_units(total))
