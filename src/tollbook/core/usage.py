"""What a provider says that a call used, and what that costs."""

import re
from decimal import Decimal

from msgspec import Struct

from tollbook.core.cost import UNKNOWN, UNKNOWN_INFERENCE, Cost, Part, Provenance, add_part
from tollbook.core.money import ONE
from tollbook.core.rates import STANDARD, Card
from tollbook.core.snapshot import Snapshot

_DATED = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|\d\d-\d\d)|@[\w.-]+")


class Tokens(Struct, omit_defaults=True, gc=False):
    """Disjoint buckets. `None` means that the provider did not report it."""

    input: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    output: int | None = None
    reasoning: int | None = None

    @property
    def all_input(self) -> int:
        return (self.input or 0) + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def all_output(self) -> int:
        return (self.output or 0) + (self.reasoning or 0)

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            _plus(self.input, other.input),
            _plus(self.cache_read, other.cache_read),
            _plus(self.cache_write, other.cache_write),
            _plus(self.output, other.output),
            _plus(self.reasoning, other.reasoning),
        )


def _plus(a: int | None, b: int | None) -> int | None:
    return b if a is None else a + (b or 0)


class Usage(Struct, gc=False):
    """One model's share of a call."""

    model: str
    tokens: Tokens
    long_writes: int = 0  # of `cache_write`
    audio_input: int = 0  # of `input`
    audio_output: int = 0  # of `output`
    searches: int = 0
    unrated_tools: bool = False  # a tool ran whose fee the reply does not count
    tier: str = STANDARD
    regional: bool = False
    by_tool: bool = False  # a tool chose this model, so the requested model's rates say nothing of it
    guessed_input: int | None = None  # our own counts, for what the provider never reported
    guessed_output: int | None = None


def rate(snapshot: Snapshot, asked: Card, asked_name: str, usage: Usage, at: int) -> Cost:
    """The cost of one usage, at the rates of the model that served it."""
    card, method = _served_card(snapshot, asked, asked_name, usage, at)
    if card is None:
        return dict(UNKNOWN_INFERENCE)
    if usage.tier in card.tiers:
        return _cost(card, usage.tier, usage, method)
    dearest = max(card.tiers, key=lambda tier: card.rates(tier, 0).output)
    return _cost(card, dearest, usage, "the tier that served has no rates: its dearest listed tier")


def _served_card(
    snapshot: Snapshot, asked: Card, asked_name: str, usage: Usage, at: int
) -> tuple[Card | None, str | None]:
    served = usage.model
    if served == asked_name:
        return asked, None
    card = snapshot.card(asked.upstream, served, at)
    if served in snapshot.terms.models and card:
        return card, None
    dated = served.startswith(asked_name) and _DATED.fullmatch(served, len(asked_name)) is not None
    if card is None:
        if usage.by_tool:
            return None, None
        return asked, None if dated else "the model that served has no rates: those of the requested model"
    # Rates negotiated for a model hold for its dated names too.
    negotiated = asked_name in snapshot.terms.models and (dated or card.id == asked.id)
    return asked if negotiated else card, None


def _cost(card: Card, tier: str, usage: Usage, method: str | None) -> Cost:
    tokens = usage.tokens
    rates = card.rates(tier, tokens.all_input + (usage.guessed_input or 0))
    premium = card.regional_premium if usage.regional else ONE
    provenance: Provenance = "estimated" if method else "known"

    def part(amount: Decimal) -> Part:
        return Part(amount * premium, provenance, method)

    def guess(amount: Decimal) -> Part:
        return Part(amount * premium, "estimated", "the provider reported no count: four bytes a token")

    cost: Cost = {}
    if usage.guessed_input is not None:
        cost["inference_input_uncached"] = guess(rates.input * usage.guessed_input)
    else:
        cost["inference_input_uncached"] = part(rates.input * ((tokens.input or 0) - usage.audio_input))
    if tokens.cache_read:
        cost["inference_input_cached_read"] = part(rates.cache_read * tokens.cache_read)
    if tokens.cache_write:
        short = tokens.cache_write - usage.long_writes
        written = rates.cache_write * short + rates.cache_write_long * usage.long_writes
        cost["inference_cache_write"] = part(written)
    if usage.guessed_output is not None:
        cost["inference_output"] = guess(rates.output * usage.guessed_output)
    else:
        cost["inference_output"] = part(rates.output * ((tokens.output or 0) - usage.audio_output))
    if tokens.reasoning:
        cost["inference_reasoning"] = part(rates.reasoning * tokens.reasoning)
    if card.free:
        return cost

    if usage.audio_input:
        heard = UNKNOWN if rates.audio_input is None else part(rates.audio_input * usage.audio_input)
        add_part(cost, "inference_input_uncached", heard)
    if usage.audio_output:
        spoken = UNKNOWN if rates.audio_output is None else part(rates.audio_output * usage.audio_output)
        add_part(cost, "inference_output", spoken)
    if usage.searches:
        fee = UNKNOWN if rates.search is None else Part(rates.search * usage.searches, provenance, method)
        cost["tool_execution"] = fee
    if usage.unrated_tools or card.has_other_fees:
        add_part(cost, "tool_execution", UNKNOWN)
    return cost
