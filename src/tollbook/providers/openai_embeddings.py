"""OpenAI Embeddings."""

from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from tollbook.core.rates import STANDARD
from tollbook.core.usage import Tokens, Usage
from tollbook.providers.api import PREAMBLE_TOKENS, UNREADABLE, Event, Meter, TokenCount
from tollbook.providers.body import BadRequest, Fields, check_spelling
from tollbook.providers.openai import OpenAIRequest, bill_of

_TOKENS_AROUND_INPUT = 8  # what a tokenizer puts at the start and end of each


class EmbeddingsRequest(OpenAIRequest):
    def _read(self, fields: Fields) -> None:
        check_spelling(fields, ("model", "input", "messages"))
        ask, given = self.ask, fields.get("input")
        if not given or not isinstance(given, str | list):
            raise BadRequest("'input' must be a string, or an array of strings or of tokens.")
        inputs = given if isinstance(given, list) else [given]
        self.end_user = fields.get("user")
        ask.cap = 0
        # The context window bounds each input, and not the batch.
        ask.input_bound = ask.context = (
            len(self.arrival.raw) + PREAMBLE_TOKENS + _TOKENS_AROUND_INPUT * len(inputs)
        )
        if "messages" in fields or not {*map(type, inputs)} <= {str, int, list}:
            ask.unbounded = "input that is not text"

    def _changes(self, cap: int, most_uses: int) -> Fields:
        return {}

    def meter(self, cap: int) -> "EmbeddingsMeter":
        return EmbeddingsMeter(self)


class _Counts(Struct):
    prompt_tokens: TokenCount | None = None
    total_tokens: TokenCount | None = None
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None


class _Reply(Struct):
    id: Any = None
    model: Any = None
    error: Any = None
    usage: _Counts | None = None


_read_reply = msgspec.json.Decoder(_Reply, float_hook=Decimal).decode


class EmbeddingsMeter(Meter):
    markers = ()

    def __init__(self, request: EmbeddingsRequest) -> None:
        super().__init__(request.ask, 0)
        self._provider = request.target.provider
        self._counts = _Counts()

    @property
    def reported(self) -> bool:
        return bool(self._counts.prompt_tokens or self._counts.total_tokens)

    def read_event(self, data: bytes) -> Event:
        try:
            reply = _read_reply(data)
        except UNREADABLE:
            return Event.RELAY
        self._identify(reply.id, reply.model)
        self._counts, self.failed = reply.usage or self._counts, bool(reply.error)
        return Event.RELAY

    def usages(self) -> list[Usage]:
        if not self.reported:
            return [self._guessed(STANDARD)]
        counts = self._counts
        usage = Usage(self.model or self.ask.model, Tokens(counts.prompt_tokens or counts.total_tokens))
        if self._provider == "openrouter":
            usage.bill = bill_of(counts.cost, counts.cost_details, counts.is_byok)
        return [usage]
