"""One call through the gateway: hold, relay, settle, and only then let the last bytes go."""

import asyncio
from contextlib import closing

import msgspec

from tollbook.asgi import Exchange
from tollbook.clock import now_ms
from tollbook.core.admit import Admission, AdmitCall, Recount, Replay
from tollbook.core.refusal import Refusal
from tollbook.core.settle import SettleCall
from tollbook.core.turn import Ending
from tollbook.errors import LedgerUnavailable
from tollbook.gateway.problem import Problem, ledger_down
from tollbook.gateway.relay import Outbound, Relay
from tollbook.gateway.upstream import Lost, NotSent, read_whole
from tollbook.providers.api import TokenCount
from tollbook.store.runner import Runner
from tollbook.store.waiting import Job

_COUNT_TIMEOUT_S = 10
_RETRY_S = 0.25
# How long a caller is kept waiting for a ledger that cannot be written.
_REPLY_PATIENCE_S = 2
_STREAM_PATIENCE_S = 60


class Running(msgspec.Struct, gc=False):
    """A call whose hold must be kept alive."""

    admit: AdmitCall
    admission: Admission
    renew_at: int
    relaying: "asyncio.Task[None] | None"


class _Count(msgspec.Struct):
    input_tokens: TokenCount


async def admit(runner: Runner, exchange: Exchange, outbound: Outbound, command: AdmitCall) -> Admission:
    """A durable hold, after waiting for it if need be. Raises `Problem` for a refusal."""
    watchers: list[asyncio.Task[None]] = []

    async def leave_on_hang_up(job: Job) -> None:
        await exchange.hang_up()
        command.abandoned = True
        runner.hurry(job)

    try:
        while True:
            answer = await runner.submit(
                command, command.id, lambda job: watchers.append(asyncio.create_task(leave_on_hang_up(job)))
            )
            if not isinstance(answer, Recount):
                break
            command.can_recount = False
            await _count_input(outbound)
    finally:
        for watcher in watchers:
            watcher.cancel()
    if isinstance(answer, Admission):
        return answer
    if isinstance(answer, Refusal):
        raise Problem.of(answer, now_ms())
    assert isinstance(answer, Replay)
    message = f"This Idempotency-Key belongs to the turn {answer.turn_id}, so the call was not made again."
    raise Problem(409, "idempotency_key_used", message, answer.turn_id)


async def _count_input(outbound: Outbound) -> None:
    """Tighten the bound with the provider's own count. If there is none, the bound stands."""
    request = outbound.request
    try:
        async with asyncio.timeout(_COUNT_TIMEOUT_S):
            with closing(await outbound.send(request.counting_path, request.counting_body())) as reply:
                counted = msgspec.json.decode(await read_whole(reply, 2**20), type=_Count).input_tokens
    except (NotSent, Lost, TimeoutError, msgspec.DecodeError):
        return
    ceiling = counted + counted // 50 + 64  # providers call their count an estimate
    request.ask.input_bound = min(request.ask.input_bound or ceiling, ceiling)
    request.ask.input_guess = counted


async def settle(runner: Runner, exchange: Exchange, api: type, running: Running, relay: Relay) -> None:
    """Make the charge durable, then finish the reply. It keeps trying for as long as the ledger is down."""
    admitted, admission = running.admit, running.admission
    usages = relay.attempts[-1].usages
    reached_cap = usages and usages[0].tokens.all_output >= admission.cap
    command = SettleCall(
        admitted.id,
        admitted.account,
        admission.turn_id,
        admitted.upstream,
        admitted.ask.model,
        relay.attempts,
        relay.ending,
        "max_runtime" if relay.ending is Ending.STOPPED else admission.cut_by if reached_cap else None,
    )
    patience_s: float = _STREAM_PATIENCE_S if exchange.started else _REPLY_PATIENCE_S
    began, answered = now_ms(), False
    while True:
        try:
            await runner.submit(command)
            break
        except LedgerUnavailable:
            if not answered and now_ms() - began >= patience_s * 1000:
                answered = True
                if not exchange.started and relay.attempts[-1].status == "delivered":
                    relay.attempts[-1].status, command.ending = "undelivered", Ending.SYSTEM_FAILED
                await ledger_down(admission.turn_id).send(exchange, api)
            await asyncio.sleep(_RETRY_S)
    if not answered:
        await relay.finish()
