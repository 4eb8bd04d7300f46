"""Admitting one provider call: bound it, cap it, fit it to the money, and hold its worst case."""

from fnmatch import fnmatchcase

from msgspec import Struct

from tollbook.core import life, limits, reservation
from tollbook.core.account import Account
from tollbook.core.books import Books, Wait
from tollbook.core.bound import Ask, Bound, bound_call
from tollbook.core.fit import Budget
from tollbook.core.instants import DAY
from tollbook.core.lapse import current_or_new_account, end_if_done
from tollbook.core.money import ZERO
from tollbook.core.rates import Card
from tollbook.core.refusal import Cause, Refusal
from tollbook.core.sizing import Size, busy, fit, line_to_join
from tollbook.core.terms import DEFAULT, TurnClass
from tollbook.core.turn import NO_LABELS, Binding, Breach, Hold, Labels, Route, Turn

IDEMPOTENCY_WINDOW = DAY
REASONING_FLOOR = 1024  # the least that providers let a model think


class Admission(Struct, gc=False):
    turn_id: str
    turn_class: TurnClass
    started_at: int
    expires_at: int  # of the hold, unless it is renewed
    cap: int
    most_uses: int
    cut_by: str | None  # the limit that lowered the cap


class Recount(Struct):
    """The bound does not fit. Ask the provider how large the input really is, and try again."""


class Replay(Struct):
    """The idempotency key belongs to another turn."""

    turn_id: str


class AdmitCall(Struct, gc=False):
    id: str  # ids sort in order of arrival
    account: str
    upstream: str
    ask: Ask
    submitted_at: int
    turn_class: str = DEFAULT
    labels: Labels = NO_LABELS  # `task` names a turn that several calls share
    ends_turn: bool = True
    can_recount: bool = False
    abandoned: bool = False  # its caller hung up while it waited

    def decide(self, books: Books, now: int) -> Admission | Refusal | Wait | Recount | Replay:
        account = current_or_new_account(books, self.account, now)
        key = self.labels.idempotency_key
        if key and (bound := books.bindings.get(self.account, f"key:{key}")) and now < bound.forget_at:
            return Replay(bound.turn_id)

        turn = self._joined_turn(books, account, now) if account and self.labels.task else None
        turn = turn or Turn(
            self.id,
            self.account,
            self.turn_class,
            books.snapshot.version,
            self.submitted_at,
            labels=self.labels,
        )
        answer = self._admit(books, account, turn, now)
        if isinstance(answer, Wait | Recount):
            return answer
        if isinstance(answer, Refusal):
            if answer.cause is Cause.BUSY and turn.started_at is not None and not self.ends_turn:
                answer.turn_id = turn.id  # only this call gave up: its turn goes on
                return answer
            life.stop(books, account, turn, answer, now)
        if key:
            books.bindings.put(Binding(turn.id, now + IDEMPOTENCY_WINDOW), self.account, f"key:{key}")
        return answer

    def _joined_turn(self, books: Books, account: Account, now: int) -> Turn | None:
        name = self.labels.task or ""
        bound = books.bindings.get(account.id, f"turn:{name}")
        turn = books.open_turns.get(account.id, bound.turn_id if bound else name)
        if turn is None or turn.closing or turn.metered:
            return None
        plan = books.snapshot.terms.plans.get(account.plan)
        gate = plan and (plan.allowance == "unlimited", plan.gate == "shadow", account.groups)
        if gate != (turn.unlimited, turn.shadow, turn.groups) or turn.turn_class != self.turn_class:
            # A turn keeps its price when the terms change, but must not be a way round a new limit.
            turn.closing = True
            end_if_done(books, account, turn, now)
            return None
        return turn

    def _admit(
        self, books: Books, account: Account | None, turn: Turn, now: int
    ) -> Admission | Refusal | Wait | Recount:
        if account is None:
            name = self.account.partition("/")[2]
            return Refusal(Cause.NO_ACCOUNT, f"There is no account {name}. Create it, or set default_plan.")
        if refusal := self._check_account(books, account, turn, now):
            return refusal
        snapshot = books.pinned(turn)
        rules = snapshot.turn_class(turn.turn_class)
        card = snapshot.card(self.upstream, self.ask.model, turn.started_at or now)
        if card is None or self.ask.tier not in card.tiers:
            tier = f" at the tier {self.ask.tier!r}" if card else ""
            return Refusal(Cause.UNBOUNDED, f"The model {self.ask.model} has no rates{tier}.")
        if refusal := self._check_envelope(turn, rules, now):
            return refusal

        bound = bound_call(card, self.ask)
        cap = self.ask.cap if self.ask.cap is not None else min(rules.default_output, card.context or 10**9)
        cap = min(cap, rules.max_output, card.max_output or cap)
        wanted = Size(cap, max(bound.tool_uses, default=0))
        size = self._check_money(books, account, turn, rules, bound, wanted, now)
        if not isinstance(size, Size):
            if not turn.shadow:
                return size
            turn.would_refuse = size.cause if isinstance(size, Refusal) else turn.would_refuse
            size = wanted
        return self._hold(books, account, turn, rules, card, bound, wanted if turn.shadow else size, now)

    def _check_account(self, books: Books, account: Account, turn: Turn, now: int) -> Refusal | None:
        plan = books.snapshot.terms.plans.get(account.plan)
        if plan is None:
            return Refusal(Cause.NO_PRICE, f"The plan {account.plan} of account {account.name} is gone.")
        if turn.started_at is None:
            price = plan.prices.get(turn.turn_class) or plan.prices.get(DEFAULT)
            known = turn.turn_class in plan.prices or turn.turn_class in books.snapshot.terms.classes
            rules = books.snapshot.turn_class(turn.turn_class)
            if not (known and price and price.flat is None) or rules.units:
                message = f"The plan {account.plan} has no gateway price for the class {turn.turn_class}."
                return Refusal(Cause.NO_PRICE, message)
            life.pin_terms(books, account, turn, price, now)
            turn.shadow = plan.gate == "shadow"
        if account.barred:
            return Refusal(Cause.BARRED, f"The account {account.name} is barred.")
        lists = [
            plan.models,
            *[group.models for _, _, group in limits.groups_of(books, account, turn.groups)],
        ]
        for allowed in lists:
            if allowed is not None and not any(fnmatchcase(self.ask.model, pattern) for pattern in allowed):
                message = (
                    f"Account {account.name} may not use {self.ask.model}. Allowed: {', '.join(allowed)}."
                )
                return Refusal(Cause.MODEL_NOT_ALLOWED, message)
        return None

    def _check_envelope(self, turn: Turn, rules: TurnClass, now: int) -> Refusal | None:
        """Only output can be cut down to the envelope; past any other part of it, the call is refused."""
        if self.ask.input_guess > rules.max_context:
            limit, what = "max_context", f"{rules.max_context} tokens"
        elif turn.iterations + len(turn.holds) >= rules.max_iterations:
            limit, what = "max_iterations", f"{rules.max_iterations} model calls in a turn"
        elif turn.started_at is not None and now >= turn.started_at + rules.max_runtime_ms:
            limit, what = "max_runtime", f"{rules.max_runtime_ms // 1000} s for a turn"
        elif (self.ask.cap or 0) > rules.max_output and rules.on_breach == "refuse":
            limit, what = "max_output", f"{rules.max_output} tokens"
        else:
            return None
        turn.breach = Breach(limit, "truncate" if turn.delivered else "refuse")
        turn.stop_reason = limit
        return Refusal(Cause.ENVELOPE, f"This passes the {limit} of the class {turn.turn_class}: {what}.")

    def _check_money(
        self,
        books: Books,
        account: Account,
        turn: Turn,
        rules: TurnClass,
        bound: Bound,
        size: Size,
        now: int,
    ) -> Size | Refusal | Wait | Recount:
        budget = Budget(turn, limits.gauges(books, account, turn.groups, turn.unlimited, now), rules.max_cost)
        if bound.unbounded:
            if rules.unbounded_hold is None and not budget.unlimited:
                message = (
                    f"The cost of {bound.unbounded} has no upper bound, so it cannot run under a spending limit. "
                    f"Leave it out, or set unbounded_hold for the class {turn.turn_class}."
                )
                return Refusal(Cause.UNBOUNDED, message)
            bound.at_least = rules.unbounded_hold or ZERO
        cost = bound.cost(size.cap, size.uses)
        if cost and (refusal := limits.check_unbilled(books, account, now)):
            return refusal
        if turn.started_at is None and (refusal := limits.check_velocity(books, account, now)):
            return refusal

        blocker = budget.blocker(cost)
        if blocker is not None:
            if self.can_recount and not turn.shadow:
                return Recount()
            floor = rules.min_output + (REASONING_FLOOR if self.ask.reasons else 0)
            fitted = fit(books, account, budget, bound, size, floor)
            if isinstance(fitted, Refusal):
                return fitted
            size = fitted
            blocker = budget.blocker(bound.cost(size.cap, size.uses))
        owner = line_to_join(books, account, turn, self.id, cost, blocker)
        if owner is None and not self.abandoned:
            return size
        if now < self.submitted_at + rules.wait_ms and owner and not self.abandoned:
            return Wait(owner, self.submitted_at + rules.wait_ms)
        return busy(books, account, budget, owner)

    def _hold(
        self,
        books: Books,
        account: Account,
        turn: Turn,
        rules: TurnClass,
        card: Card,
        bound: Bound,
        size: Size,
        now: int,
    ) -> Admission:
        if turn.started_at is None:
            life.admit(books, account, turn, now)
            if self.labels.task and not self.ends_turn:
                lifetime = rules.max_runtime_ms + rules.validity_ms + rules.idle_ms
                books.bindings.put(Binding(turn.id, now + lifetime), account.id, f"turn:{self.labels.task}")
        cut_by = size.cut_by
        if (self.ask.cap or 0) > rules.max_output:
            turn.breach = Breach("max_output", "truncate")
            cut_by = cut_by or "max_output"
        if (
            card.listed_currency != books.snapshot.terms.currency
            and card.listed_currency not in turn.currencies
        ):
            turn.currencies.append(card.listed_currency)
        turn.closing = self.ends_turn
        turn.idle_at = now + rules.idle_ms

        route = Route(card.upstream, card.provider, self.ask.model, card.lane)
        hold = Hold(now, now + rules.validity_ms, bound.cost(size.cap, size.uses), ZERO, route, bound.if_lost)
        reservation.place_hold(books, account, turn, self.id, hold)
        life.keep_open(books, account, turn)
        return Admission(turn.id, rules, turn.started_at or now, hold.expires_at, size.cap, size.uses, cut_by)
