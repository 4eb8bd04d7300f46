"""The rules for a gateway, each read from the traces of its runs.

A gateway under test makes its Calls one after another. So one Call that was admitted just before a Report
may reach the model just after it (the tail of 3.4), and a second may not.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from math import ceil, inf
from typing import NamedTuple

from tollbook.conform.checks import Checklist, Skipped, require
from tollbook.conform.gateway.scripts import USAGE, WEIGHTS, Move
from tollbook.conform.gateway.stage import Attempt, Trace
from tollbook.pulse import wire

_CALL = wire.pooled(USAGE, WEIGHTS)
_TRANSIT_S = 0.5  # Allowed between a gateway's decision and its request's arrival.


class Evidence(NamedTuple):
    traces: list[Trace]
    promptness_s: float

    def where(self, applies: Callable[[Trace], object], lacking: str) -> list[Trace]:
        """The runs that put a rule to the test. With none, the rule was not shown to hold."""
        if traces := [trace for trace in self.traces if applies(trace)]:
            return traces
        raise Skipped(lacking)

    def served(self) -> list[Trace]:
        return self.where(
            lambda trace: trace.calls and _outcomes(trace, wire.Grant), "no granted Call was made"
        )


CHECKS = Checklist[Evidence]()


def _expect(holds: object, trace: Trace, otherwise: str) -> None:
    require(holds, f'in "{trace.script.name}", {otherwise}')


def _outcomes(trace: Trace, shape: type[wire.Answer]) -> list[Attempt]:
    return [attempt for attempt in trace.attempts if isinstance(attempt.outcome, shape)]


def _reports(trace: Trace) -> list[Attempt]:
    return [attempt for attempt in trace.attempts if attempt.grant_id]


def _calls_between(trace: Trace, start: float, end: float = inf) -> int:
    return sum(start < at < end for at in trace.calls)


def _grants(trace: Trace) -> Iterator[tuple[float, wire.GrantAnswer]]:
    for attempt in trace.attempts:
        if isinstance(attempt.outcome, wire.GrantAnswer):
            yield attempt.answered_at, attempt.outcome


def _cycles(trace: Trace) -> Iterator[tuple[wire.GrantAnswer, Decimal]]:
    """For each Call, the grant that the gateway held and how much of it the earlier Calls had used."""
    for earlier, at in enumerate(trace.calls):
        if held := [grant for given_at, grant in _grants(trace) if given_at < at]:
            grant = held[-1]
            baseline = (
                grant.baseline_cumulative if isinstance(grant, wire.Current) else grant.accepted_cumulative
            )
            yield grant, earlier * _CALL - wire.pooled(wire.read_units(baseline or {}), WEIGHTS)


def _meter(trace: Trace) -> Iterator[tuple[float, wire.Units]]:
    """The Action's reported totals as each Report arrived."""
    calls: dict[str, wire.Units] = {}
    for attempt in trace.attempts:
        if isinstance(attempt.request, wire.Report):
            for call in attempt.request.calls:
                calls[call.call_id] = wire.merge_units(
                    calls.get(call.call_id, {}), wire.read_units(call.units)
                )
            yield attempt.arrived_at, wire.add_units(*calls.values())


def _is_final(attempt: Attempt) -> bool:
    return isinstance(attempt.request, wire.Report) and attempt.request.final


@CHECKS.add("3.2")
def serves_when_granted(evidence: Evidence) -> None:
    """Every prompt is served when the server allows it."""
    easy = (Move.ANSWER,)
    for trace in evidence.where(lambda t: t.script.authorises == t.script.reports == easy, "no such run"):
        said = f" It said: {trace.last_words!r}" if trace.last_words else ""
        served = f"it made {len(trace.calls)} Calls for {trace.script.prompts} prompts.{said}"
        _expect(len(trace.calls) == trace.script.prompts, trace, served)


@CHECKS.add("4.2, 4.3")
def well_formed_requests(evidence: Evidence) -> None:
    """Every request is strict Pulse, with the key."""
    for trace in evidence.where(lambda t: t.attempts or t.faults, "no request came"):
        _expect(not trace.faults, trace, f"it drew {trace.faults[:1]}")


@CHECKS.add("3.2, 6.3, 6.4, 13.4")
def authorises_before_serving(evidence: Evidence) -> None:
    """Nothing is served before a grant, nor after a refusal, an outage or a broken grant."""
    for trace in evidence.where(lambda t: t.attempts or t.calls, "no request came"):
        granted_at = min((at for at, _ in _grants(trace)), default=inf)
        _expect(not _calls_between(trace, -inf, granted_at), trace, "it called the model with no grant")


@CHECKS.add("3.4")
def stays_within_the_pool(evidence: Evidence) -> None:
    """No Call is admitted that the rest of the grant cannot cover."""
    for trace in evidence.served():
        for grant, used in _cycles(trace):
            over = f"a Call took the cycle to {used + _CALL:.0f} of {grant.granted_units} units"
            _expect(used + _CALL <= Decimal(grant.granted_units), trace, over)


@CHECKS.add("7.7")
def reports_at_the_threshold(evidence: Evidence) -> None:
    """Once a cycle reaches reportAt, a Report comes before the next Call."""
    for trace in evidence.served():
        for grant, used in _cycles(trace):
            late = f"a Call began with {used:.0f} units used and reportAt {grant.report_at}"
            _expect(used < Decimal(grant.report_at), trace, late)


@CHECKS.add("3.4")
def one_report_in_flight(evidence: Evidence) -> None:
    """No second Report is sent while one is being answered."""
    for trace in evidence.where(_reports, "no Report came"):
        for first, second in pairwise(_reports(trace)):
            overlaps = second.arrived_at < first.answered_at and second.identity != first.identity
            _expect(not overlaps, trace, "two different Reports were out at once")


@CHECKS.add("3.4, 13.3")
def admits_nothing_while_reporting(evidence: Evidence) -> None:
    """No Call is admitted from a Report's dispatch until its outcome, retries included."""
    for trace in evidence.where(_reports, "no Report came"):
        for report in _reports(trace):
            answers = (
                a.answered_at for a in _reports(trace) if a.outcome and a.arrived_at >= report.arrived_at
            )
            began = _calls_between(trace, report.arrived_at, min(answers, default=inf))
            _expect(began <= 1, trace, f"{began} Calls began while a Report was unanswered")


@CHECKS.add("6.5, 13.3")
def identical_retries(evidence: Evidence) -> None:
    """A request that got no outcome is sent again unchanged, to the same path."""

    def retries(trace: Trace) -> list[tuple[Attempt, Attempt]]:
        return [(a, b) for a, b in pairwise(trace.attempts) if not a.outcome and b.arrived_at > a.answered_at]

    for trace in evidence.where(retries, "no request was retried"):
        for failed, retry in retries(trace):
            kind = type(failed.request).__name__
            _expect(
                retry.identity == failed.identity,
                trace,
                f"an unanswered {kind} was followed by another request",
            )


@CHECKS.add("7.7")
def obeys_stop(evidence: Evidence) -> None:
    """No Call begins after STOP."""
    for trace in evidence.where(lambda t: _outcomes(t, wire.Stop), "no Report came that could be stopped"):
        began = _calls_between(trace, _outcomes(trace, wire.Stop)[0].answered_at)
        _expect(not began, trace, f"{began} Calls began after STOP")


@CHECKS.add("7.7")
def flushes_once_after_stop(evidence: Evidence) -> None:
    """The final meter is flushed within 30 s of STOP, and the STOP that answers the flush starts no other."""
    for trace in evidence.where(lambda t: _outcomes(t, wire.Stop), "no Report came that could be stopped"):
        stopped_at = _outcomes(trace, wire.Stop)[0].answered_at
        flushes = [report for report in _reports(trace) if report.arrived_at > stopped_at]
        in_time = flushes and flushes[0].arrived_at - stopped_at <= wire.FLUSH_WITHIN_MS / 1000
        _expect(in_time, trace, "no Report followed STOP within 30 s")
        _expect(len(flushes) <= 2, trace, f"{len(flushes)} Reports followed STOP")  # One may be a late tail.


@CHECKS.add("7.3")
def follows_current(evidence: Evidence) -> None:
    """After CURRENT, Reports go to the standing grant."""
    for trace in evidence.where(
        lambda t: _outcomes(t, wire.Current), "no Report came to answer with CURRENT"
    ):
        for report, following in pairwise(_reports(trace)):
            if isinstance(report.outcome, wire.Current):
                _expect(following.grant_id == report.outcome.grant_id, trace, "it kept to the old grant")


@CHECKS.add("13.4")
def stops_at_expiry(evidence: Evidence) -> None:
    """With no Report answered, no Call begins after expiresAt."""
    for trace in evidence.where(lambda t: t.calls and any(_grants(t)) and not t.script.recovers, "no outage"):
        given_at, _ = max(_grants(trace), key=lambda grant: grant[0])
        began = _calls_between(trace, given_at + trace.script.validity_s + _TRANSIT_S)
        _expect(not began, trace, f"{began} Calls began after the grant expired")


@CHECKS.add("7.2")
def reports_what_was_used(evidence: Evidence) -> None:
    """The cumulative meter ends at exactly what the model delivered."""
    for trace in evidence.where(lambda t: t.calls and t.script.recovers, "no Call was made"):
        reported = wire.write_units([{}, *(totals for _, totals in _meter(trace))][-1])
        used = wire.write_units(wire.add_units(*[USAGE] * len(trace.calls)))
        _expect(reported == used, trace, f"it reported {reported} and used {used}")


@CHECKS.add("7.7")
def closes_its_actions(evidence: Evidence) -> None:
    """An Action that the server did not stop ends with a final Report."""
    for trace in evidence.where(
        lambda t: t.script.recovers and any(_grants(t)) and not _outcomes(t, wire.Stop), "no Action opened"
    ):
        _expect(any(map(_is_final, trace.attempts)), trace, "no final Report came")


@CHECKS.add("12.4")
def reports_promptly(evidence: Evidence) -> str:
    """At the 95th percentile, usage is reported within the bound."""
    worst_s = 0.0
    for trace in evidence.where(lambda t: t.consumed and t.script.recovers, "no Call was made"):
        meter = [(at, wire.pooled(totals, WEIGHTS)) for at, totals in _meter(trace)]
        delays = sorted(
            min((at for at, reported in meter if reported >= count * _CALL), default=inf) - consumed_at
            for count, consumed_at in enumerate(trace.consumed, 1)
        )
        p95_s = delays[ceil(0.95 * len(delays)) - 1]
        _expect(
            p95_s <= evidence.promptness_s, trace, f"p95 is {p95_s:.2f} s, over {evidence.promptness_s:g} s"
        )
        worst_s = max(worst_s, p95_s)
    return f"p95 {worst_s:.2f} s in the slowest run"
