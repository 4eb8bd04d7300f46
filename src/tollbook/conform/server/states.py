"""The state table of Pulse 3.5, before an Action opens and while it is live."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from msgspec import UNSET
from msgspec.structs import asdict

from tollbook.conform.checks import Checklist, Skipped, require, same
from tollbook.conform.server.probe import Probe, Request, fresh_id, has
from tollbook.pulse import wire

CHECKS = Checklist[Probe]()

_ENVELOPE = ("server_time", "action_live", "current_grant_seq", "current_grant_id", "unattributable")
_GRANT = (
    "grant_id",
    "grant_seq",
    "grant_issued_at",
    "granted_units",
    "report_at",
    "expires_at",
    "unit_weights",
)
_MOST_ACTIONS = 64
_RACERS = 8


def replays(probe: Probe, request: Request, original: wire.ActionAnswer, **envelope: object) -> None:
    """Require the stored body under a fresh envelope."""
    stored = {member: value for member, value in asdict(original).items() if member not in _ENVELOPE}
    has(probe.expect(request, type(original)), **stored, **envelope)


def refuses(probe: Probe, request: Request, reason: wire.RefusalReason) -> wire.Refuse:
    refusal = probe.expect(request, wire.Refuse)
    has(refusal, refusal_reason=reason.value, grade=wire.REFUSALS[reason][0])
    require(
        not refusal.retryable or refusal.retry_after is not UNSET, "a retryable refusal has no retryAfter"
    )
    return refusal


def _terms(grant: wire.GrantAnswer) -> dict[str, object]:
    return {member: getattr(grant, member) for member in _GRANT}


@CHECKS.add("3.5 NONE 3, 6.3")
def opens(probe: Probe) -> None:
    """An Authorise opens generation 1 with a grant that keeps the invariants and has an id of its own."""
    grant = probe.open().opening
    has(grant, grant_seq=1, current_grant_seq=1, current_grant_id=grant.grant_id)
    has(grant, action_live=True, unattributable=False, accepted_calls=UNSET)
    require(probe.open().opening.grant_id != grant.grant_id, "two Actions got the same grantId")


@CHECKS.add("3.5 NONE 1, 6.4")
def refusal_claims_nothing(probe: Probe) -> None:
    """An unpriced Action Type is refused with NO_LAW, and its actionId stays free."""
    request = probe.authorise()
    refuses(probe, request.but(actionType=fresh_id()), wire.RefusalReason.NO_LAW)
    require("actionLive" not in probe.last_members(), "the refusal carries Action state")
    has(probe.expect(request, wire.Grant), grant_seq=1)


@CHECKS.add("6.2, 6.4", ruling=True)
def refuses_without_funds(probe: Probe) -> None:
    """An account with no funds is refused with NO_HEADROOM, for good."""
    request = probe.authorise(accountRef=probe.target.given("empty_account"))
    has(refuses(probe, request, wire.RefusalReason.NO_HEADROOM), retryable=False)


@CHECKS.add("15.4", ruling=True)
def concurrency_limit(probe: Probe) -> None:
    """One Action more than maxConcurrentActions is refused until another ends."""
    first = probe.open()
    if (limit := first.opening.limits.max_concurrent_actions) > _MOST_ACTIONS:
        raise Skipped(f"maxConcurrentActions is {limit}; needs {_MOST_ACTIONS} or fewer")
    for _ in range(limit - 1):
        probe.open()
    has(refuses(probe, probe.authorise(), wire.RefusalReason.CONCURRENCY_LIMIT), retryable=True)
    first.close()
    probe.open()


@CHECKS.add("3.5 LIVE 1, 6.5")
def authorise_replay(probe: Probe) -> None:
    """A repeated Authorise gets the standing grant and its baseline, not the meter."""
    action = probe.open()
    has(probe.expect(action.authorise, wire.Grant), **_terms(action.opening))
    standing = action.cycle(action.call(2))
    probe.expect(action.report(action.call(3), stale=True), wire.Current)
    replay = probe.expect(action.authorise, wire.Grant)
    has(replay, **_terms(standing), accepted_cumulative=action.meter(2), accepted_calls=UNSET)


@CHECKS.add("3.5 LIVE 1", ruling=True)
def first_baseline_is_zero(probe: Probe) -> None:
    """A replay on the first grant lists every unit at zero."""
    action = probe.open()
    has(probe.expect(action.authorise, wire.Grant), accepted_cumulative=action.meter(0))


@CHECKS.add("6.5")
def request_identity(probe: Probe) -> None:
    """Key order, white space and escapes do not make a different request."""

    def respelled(request: Request) -> Request:
        body = json.dumps(dict(reversed(request.document.items())), indent=2)
        return replace(request, raw=body.replace('"conform-', '"\\u0063onform-').encode())

    action = probe.open()
    has(probe.expect(respelled(action.authorise), wire.Grant), grant_id=action.opening.grant_id)
    report = action.report(action.call(1))
    replays(probe, respelled(report), action.advance(report))


@CHECKS.add("3.5 LIVE 2, ENDED 2, 6.5")
def duplicate_action(probe: Probe) -> None:
    """A different Authorise with a used actionId is refused, while the Action lives and after."""
    action = probe.open()
    different = action.authorise.but(scope="other")
    refuses(probe, different, wire.RefusalReason.DUPLICATE_ACTION)
    action.close()
    refuses(probe, different, wire.RefusalReason.DUPLICATE_ACTION)


@CHECKS.add("3.5 LIVE 2, B.1", ruling=True)
def duplicate_shows_no_state(probe: Probe) -> None:
    """DUPLICATE_ACTION is not retryable and carries no Action state."""
    has(probe.expect(probe.open().authorise.but(scope="other"), wire.Refuse), retryable=False)
    require("actionLive" not in probe.last_members(), "the refusal carries Action state")


@CHECKS.add("3.5 LIVE 5, 7.3")
def continues(probe: Probe) -> None:
    """Each Report on the current grant, even an empty one, settles and mints the next generation."""
    action = probe.open()
    cycles = [action.cycle(action.call(1)), action.cycle(), action.cycle()]
    for seq, cycle in enumerate(cycles, 2):
        has(cycle, grant_seq=seq, current_grant_seq=seq, current_grant_id=cycle.grant_id, action_live=True)
        has(cycle, accepted_cumulative=action.meter(1), adjustment=False, unattributable=False)
        has(cycle, unit_weights=action.opening.unit_weights, law_version=action.opening.law_version)
    has(cycles[-1], accepted_calls=[], cycle_pooled_units="0")
    same("the number of grantIds", len({grant.grant_id for grant in (action.opening, *cycles)}), 4)
    same("the number of settlementIds", len({cycle.settlement_id for cycle in cycles}), 3)


@CHECKS.add("3.5 LIVE 3, 7.3")
def report_replay(probe: Probe) -> None:
    """A repeated Report gets its stored body under a fresh envelope, and mints nothing."""
    action = probe.open()
    report = action.report(action.call(1))
    stored = action.advance(report)
    replays(probe, report, stored, current_grant_seq=2)
    standing = action.cycle(action.call(2))
    replays(probe, report, stored, current_grant_seq=3, current_grant_id=standing.grant_id, action_live=True)


@CHECKS.add("3.5 retention")
def replay_ring(probe: Probe) -> None:
    """The last four outcomes replay. An older Report gets CURRENT, which pushes none of them out."""
    action, history = probe.open(), []
    for slivers in range(1, wire.RETAINED_OUTCOMES + 2):
        report = action.report(action.call(slivers))
        history.append((report, action.advance(report)))
    (aged, _), *retained = history
    has(probe.expect(aged, wire.Current), **_terms(action.grant), meter_cumulative=action.meter(len(history)))
    for report, stored in retained:
        replays(probe, report, stored, current_grant_seq=action.grant.grant_seq)


@CHECKS.add("3.5 LIVE 6, 7.3")
def stale_report(probe: Probe) -> None:
    """A Report on an older grant merges, settles nothing and gets CURRENT. The next cycle settles it."""
    action = probe.open()
    standing = action.cycle(action.call(2))
    for sent, merged in ((1, 2), (5, 5)):
        current = probe.expect(action.report(action.call(sent), stale=True), wire.Current)
        has(current, **_terms(standing), current_grant_seq=2, settlement_id=UNSET)
        has(current, baseline_cumulative=action.meter(2), meter_cumulative=action.meter(merged))
    has(action.cycle(), accepted_cumulative=action.meter(5), grant_seq=3)


@CHECKS.add("3.5 arbitration, 6.4")
def races(probe: Probe) -> None:
    """Identical requests sent at once open one Action and run one cycle."""
    request = probe.authorise()
    with ThreadPoolExecutor(_RACERS) as racers:
        opened = {g.grant_id for g in racers.map(lambda r: probe.expect(r, wire.Grant), [request] * _RACERS)}
        same("the number of grants", len(opened), 1)
        reports = [request.report(opened.pop())] * _RACERS
        cycles = {
            (c.settlement_id, c.current_grant_seq)
            for c in racers.map(lambda r: probe.expect(r, wire.Continue), reports)
        }
    same("the generations after the race", [seq for _, seq in cycles], [2])


@CHECKS.add("9", ruling=True)
def children(probe: Probe) -> None:
    """A child has its own grant, even under a closed parent. An unknown parent is 404."""
    parent = probe.open()
    parent.close()
    has(probe.open(parentActionId=parent.authorise.document["actionId"]).cycle(), grant_seq=2)
    probe.rejects("an unknown parent", probe.authorise(parentActionId=fresh_id()), wire.ErrorCode.NOT_FOUND)
