"""The tests of behaviour. Each scene makes calls whose truth is known, and yields what it saw beside that."""

from collections.abc import AsyncIterator
from typing import Any

from tollbook.core.instants import HOUR
from tollbook.verify.scratch import Reply, Scratch

Claims = AsyncIterator[
    tuple[str, str, object, object]
]  # a test, what was looked at, what it was, what is right


def _seen(scratch: Scratch, *paths: str) -> list[tuple[Any, ...]]:
    """For each record, the members at these paths."""

    def member(value: Any, path: str) -> Any:
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    return [tuple(member(record, path) for path in paths) for record in scratch.records()]


async def loop(scratch: Scratch) -> Claims:
    scratch.provider.script += [Reply(tool_calls=1), Reply(tool_calls=3)]
    for last in ("false", "false", "true"):
        await scratch.call(turn="loop", turn_end=last)
    yield (
        "T6",
        "iterations and tool calls",
        _seen(scratch, "counters.iterations", "counters.tool_calls"),
        [(3, 4)],
    )
    account = await scratch.account()
    yield "T17", "the charge and the balance", (account.charged, account.balance), ("0.3", "9.7")


async def parallel_tools(scratch: Scratch) -> Claims:
    scratch.provider.script.append(Reply(tool_calls=3))
    await scratch.call(turn_end="true")
    yield (
        "T7",
        "iterations and tool calls",
        _seen(scratch, "counters.iterations", "counters.tool_calls"),
        [(1, 3)],
    )


async def retries(scratch: Scratch) -> Claims:
    scratch.provider.script += [Reply(500), Reply(503)]
    for last in ("false", "false", "true"):
        await scratch.call(turn="retried", turn_end=last)
    yield (
        "T8",
        "the outcome and attempts",
        _seen(scratch, "outcome", "counters.provider_attempts"),
        [("emitted", 3)],
    )


async def sub_agent(scratch: Scratch) -> Claims:
    parent = (await scratch.post()).get("turn_id")
    child = (await scratch.post(parent=parent)).get("turn_id")
    for turn_id, cost in ((child, "0.25"), (parent, "1")):
        await scratch.post(f"/{turn_id}/spans", spans=[{"id": "1", "name": "search", "cost": cost}])
        await scratch.post(f"/{turn_id}/end")
    yield (
        "T10",
        "parents and costs",
        _seen(scratch, "parent_turn_id", "cost_total"),
        [(parent, "0.25"), (None, "1")],
    )
    total = scratch.reported()
    yield "T10", "the report's turns and cost", (total["turns"], total["cost"]), (1, "1.25")
    await scratch.post("/nobody/spans?account=sub_agent", spans=[{"id": "1", "cost": "0.5"}])
    total = scratch.reported()
    yield "T9", "the report's turns and cost, with an orphan", (total["turns"], total["cost"]), (1, "1.75")


async def substitution(scratch: Scratch) -> Claims:
    scratch.provider.script.append(Reply(model="spare"))
    await scratch.call("house")
    served = [used["model"] for (models,) in _seen(scratch, "models_used") for used in models]
    yield "T11", "the models used", served, ["spare"]


async def moving_rate(scratch: Scratch) -> Claims:
    async with scratch.call_in_flight("abroad"):
        await scratch.change_euro("2")
    await scratch.change_euro("3")
    yield "T12", "the rate and the cost", _seen(scratch, "fx.rate", "cost_total"), [("1.25", "0.125")]


async def refusal(scratch: Scratch) -> Claims:
    await scratch.call("costly")
    yield "T15", "the record", _seen(scratch, "outcome", "billable", "cost_total"), [("refused", False, "0")]
    yield (
        "T20",
        "the gate, and calls upstream",
        (_seen(scratch, "gate_mode"), scratch.provider.requests),
        ([("enforcing",)], []),
    )


async def envelope(scratch: Scratch) -> Claims:
    for _ in range(2):
        await scratch.call(CLASS="narrow", cap=20, turn="too long")
    await scratch.call(CLASS="narrow", cap=21)
    breaches = _seen(scratch, "envelope_breach.limit", "envelope_breach.behaviour")
    yield "T18", "the breaches", breaches, [("max_iterations", "truncate"), ("max_output", "truncate")]
    yield (
        "T18",
        "the caps sent upstream",
        [asked["max_tokens"] for asked in scratch.provider.requests],
        [20, 20],
    )


async def replay(scratch: Scratch) -> Claims:
    first, second = await scratch.call(key="once"), await scratch.call(key="once")
    yield "T19", "the turns", _seen(scratch, "turn_id", "idempotency_key"), [(first.turn_id, "once")]
    yield (
        "T19",
        "the repeat's turn, and calls upstream",
        (second.turn_id, len(scratch.provider.requests)),
        (first.turn_id, 1),
    )


async def failure(scratch: Scratch) -> Claims:
    scratch.provider.script.append(Reply(400))
    await scratch.call(turn_end="true")
    account = await scratch.account()
    yield "T23", "the record", _seen(scratch, "outcome", "billable"), [("failed", False)]
    yield "T23", "what is held, and the balance", (account.held, account.balance), ("0", "10")


async def lost_and_found(scratch: Scratch) -> Claims:
    async with scratch.call_in_flight():
        yield "T21", "what is held while the call runs", (await scratch.account()).held, "1"
        scratch.ahead_ms += HOUR
        yield "T22", "what is held after the expiry", (await scratch.account()).held, "0"
        yield (
            "T4",
            "a lost call's output",
            _seen(scratch, "cost_components.inference_output.value"),
            [(None,)],
        )
        original = scratch.written()
    yield "T13", "whether the original is unchanged", scratch.written()[:1] == original, True
    first, *corrections = _seen(scratch, "turn_id", "corrects_turn_id", "cost_total") or [(None,)]
    yield "T13", "what was appended", [each[1:] for each in corrections], [(first[0], "0.1")]


# The last one puts the clock forward.
SCENES = (
    loop,
    parallel_tools,
    retries,
    sub_agent,
    substitution,
    moving_rate,
    refusal,
    envelope,
    replay,
    failure,
    lost_and_found,
)
