"""The most that a provider call can cost, from what its request asks for."""

from decimal import Decimal
from enum import IntEnum

from msgspec import Struct

from tollbook.core.money import ONE, ZERO
from tollbook.core.rates import STANDARD, Card


class Caching(IntEnum):
    """The dearest cache write that a request could cause."""

    NONE = 0
    SHORT = 1
    LONG = 2


class Ask(Struct, gc=False):
    """What a provider module read in a request. It knows tokens and features; money is decided here."""

    model: str
    input_bound: int | None  # `None` when only the context window bounds it
    input_guess: int
    cap: int | None  # the caller's own limit on output
    choices: int = 1
    reasons: bool = False
    caching: Caching = Caching.NONE
    tier: str = STANDARD
    maybe_regional: bool = False
    audio: bool = False
    context: int = 0  # a window that the request widens beyond the model's own
    tool_uses: tuple[int, ...] = ()  # for each tool that the provider runs itself, how often it may
    searches: bool = False
    unbounded: str | None = None  # the name of something in it that has no bound


class Bound(Struct, gc=False):
    input: Decimal
    per_output_token: Decimal
    per_tool_use: Decimal  # each use has the provider read a whole context window again
    tool_uses: tuple[int, ...]
    if_lost: Decimal
    unbounded: str | None
    at_least: Decimal = ZERO  # the class's `unbounded_hold`

    def cost(self, cap: int, most_uses: int) -> Decimal:
        uses = sum([min(wanted, most_uses) for wanted in self.tool_uses]) if self.tool_uses else 0
        worst = self.input + self.per_output_token * (cap * (uses + 1))
        return max(self.at_least, worst + self.per_tool_use * uses)


def bound_call(card: Card, ask: Ask) -> Bound:
    """Every token is held at the dearest rate that could apply to it."""
    window = max(card.context, ask.context) if card.context else None
    unbounded = ask.unbounded
    if window is None and (ask.input_bound is None or ask.tool_uses):
        unbounded = unbounded or f"media or a tool on {ask.model}, whose `context` is not set"
    if card.has_other_fees:
        unbounded = unbounded or f"the fees of {ask.model}"
    tokens = ask.input_bound or window or ask.input_guess
    if window and tokens > window:
        tokens = window
    reach = tokens + (window or 0) * sum(ask.tool_uses)

    # A provider may serve a call at the standard tier when the one it asked for is full.
    steps = card.rates_up_to(STANDARD, reach)
    if ask.tier != STANDARD:
        steps += card.rates_up_to(ask.tier, reach)
    per_input = per_output = fee = ZERO
    for rates in steps:
        written = (rates.input, rates.cache_write, max(rates.cache_write, rates.cache_write_long))
        per_input = max(per_input, rates.input, rates.cache_read, written[ask.caching])
        per_output = max(per_output, rates.output, rates.reasoning)
        if ask.audio:
            if rates.audio_input is None:
                unbounded = unbounded or f"audio, for which {ask.model} has no rate"
            per_input = max(per_input, rates.audio_input or ZERO)
            per_output = max(per_output, rates.audio_output or ZERO)
        if ask.searches:
            if rates.search is None:
                unbounded = unbounded or f"web search, for which {ask.model} has no rate"
            fee = max(fee, rates.search or ZERO)

    premium = card.regional_premium if ask.maybe_regional else ONE
    per_input *= premium
    return Bound(
        input=per_input * tokens,
        per_output_token=per_output * premium * ask.choices,
        per_tool_use=per_input * (window or 0) + fee,
        tool_uses=ask.tool_uses,
        if_lost=steps[0].input * min(ask.input_guess, tokens),
        unbounded=None if card.free else unbounded,
    )
