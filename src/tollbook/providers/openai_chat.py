"""OpenAI Chat Completions, and the servers that imitate it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tollbook.core.bound import Ask, Caching
from tollbook.core.rates import STANDARD
from tollbook.core.usage import Tokens, Usage
from tollbook.providers.api import BYTES_PER_TOKEN, PREAMBLE_TOKENS, Event, Meter, Request, TokenCount
from tollbook.providers.body import (
    BadRequest,
    Fields,
    check_spelling,
    encode,
    label,
    model_name,
    objects,
    typed,
    whole_number,
)

_OPENAI = {"openai", "azure"}  # their reasoning models reject `max_tokens`
_READS_EITHER_CAP = {*_OPENAI, "google", "groq", "openrouter", "vllm"}  # the rest may ignore the newer field
_STANDARD_TIERS = {None, "auto", "default", "on_demand", "standard"}
_IMAGE_TOKENS = 50_000  # the dearest image at OpenAI is 48,169 tokens: eight tiles on gpt-4o-mini
_GUESSED_MEDIA_TOKENS = 1000

# Fields with which some server multiplies the work, overrides the cap, or runs tools of its own.
_UNBOUNDED_FIELDS = {
    "best_of",
    "chat_template",
    "compound_custom",
    "extra_body",
    "generation_config",
    "max_new_tokens",
    "max_output_tokens",
    "models",
    "n_cmpl",
    "n_predict",
    "plugins",
    "search_parameters",
    "web_search_options",
}
_UNBOUNDED_MODELS = ("search", ":online", "compound")
_METERED = {
    *_UNBOUNDED_FIELDS,
    *("model", "messages", "max_tokens", "max_completion_tokens", "n", "stream", "stream_options"),
    *("service_tier", "tools", "modalities"),
}


class ChatRequest(Request):
    path = "/v1/chat/completions"
    key_header = "authorization"

    def __init__(self, fields: Fields, size: int, provider: str, headers: Mapping[str, str]) -> None:
        check_spelling(fields, _METERED)
        self._fields = fields
        self._provider = provider
        self._size = size
        self.end_user = fields.get("user") or fields.get("safety_identifier")
        self.streams = bool(typed(fields, "stream", bool))
        self.wants_usage = (
            self.streams and (typed(fields, "stream_options", dict) or {}).get("include_usage") is True
        )
        self.long_cache = False
        older, newer = whole_number(fields, "max_tokens", 1), whole_number(fields, "max_completion_tokens", 1)
        self.ask = ask = Ask(
            model_name(fields),
            size + PREAMBLE_TOKENS,
            size // BYTES_PER_TOKEN,
            newer or older,
            choices=whole_number(fields, "n", 1, 128) or 1,
            reasons=fields.get("reasoning_effort") not in (None, "none") or bool(fields.get("reasoning")),
            caching=Caching.SHORT,  # OpenAI writes to its cache unasked
            tier=_tier(typed(fields, "service_tier", str)),
        )
        if not fields.get("messages"):
            raise BadRequest("'messages' must be an array with at least one message.")
        for message in objects(fields, "messages"):
            if type(message.get("content")) is not str or len(message) > 2:
                self._read_message(message)
        self._read_features(fields)
        self.runs_tools = ask.unbounded is not None and ask.unbounded.startswith(
            ("the tool", "web_search", "plugins")
        )

    def _read_message(self, message: Fields) -> None:
        if message.get("audio"):  # an earlier spoken reply, by its id
            self.ask.audio, self.ask.input_bound = True, None
        self._read_lifetime(message)
        if isinstance(message.get("content"), str | None):
            return
        for part in objects(message, "content"):
            self._read_lifetime(part)
            if part.get("type") not in ("text", "refusal") or (len(part) > 2 and "image_url" in part):
                self._read_media(part)

    def _read_media(self, part: Fields) -> None:
        ask, size = self.ask, len(encode(part))
        ask.input_guess += _GUESSED_MEDIA_TOKENS - size // BYTES_PER_TOKEN
        ask.audio |= part.get("type") == "input_audio"
        if part.get("type") == "image_url" and self._provider in _OPENAI and ask.input_bound is not None:
            ask.input_bound += _IMAGE_TOKENS - size
        else:
            ask.input_bound = None

    def _read_lifetime(self, holder: Fields) -> None:
        for name in ("prompt_cache_options", "prompt_cache_breakpoint", "cache_control"):
            if name in holder and (typed(holder, name, dict) or {}).get("ttl") not in (None, "5m", "30m"):
                self.ask.caching, self.long_cache = Caching.LONG, True

    def _read_features(self, fields: Fields) -> None:
        ask = self.ask
        self._read_lifetime(fields)
        for modality in typed(fields, "modalities", list) or ():
            if modality == "audio":
                ask.audio = True
            elif modality != "text":
                ask.unbounded = f"{label(modality)} output"
        for name in _UNBOUNDED_FIELDS.intersection(fields):
            if fields[name] is not None:
                ask.unbounded = name
        for tool in objects(fields, "tools"):
            self._read_lifetime(tool)
            if tool.get("type", "function") not in ("function", "custom"):
                ask.unbounded = f"the tool {label(tool['type'])}"
        for word in _UNBOUNDED_MODELS:
            if word in ask.model and "research/" not in ask.model.lower():
                ask.unbounded = f"the tools built into {ask.model}"

    def body(self, cap: int, most_uses: int) -> bytes:
        fields = self._fields.copy()
        names = [name for name in ("max_tokens", "max_completion_tokens") if fields.pop(name, None)]
        if self._provider not in _READS_EITHER_CAP:
            names.append("max_tokens")
        for name in names or ["max_completion_tokens" if self._provider in _OPENAI else "max_tokens"]:
            fields[name] = cap
        if self.streams and not self.wants_usage:
            fields["stream_options"] = {**(fields.get("stream_options") or {}), "include_usage": True}
        if self._provider == "openai" and self.ask.tier == STANDARD:
            fields["service_tier"] = "default"  # left alone, it is whatever the OpenAI project is set to
        return encode(fields)

    def meter(self, cap: int) -> "ChatMeter":
        return ChatMeter(self, cap)

    def is_free_rejection(self, error: bytes) -> bool:
        return b'"tool_use_failed"' not in error  # Groq sends it after generating

    @staticmethod
    def error_body(status: int, code: str, message: str) -> dict[str, Any]:
        kinds = {402: "insufficient_quota", 429: "rate_limit_error"}
        kind = "server_error" if status >= 500 else kinds.get(status, "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    @staticmethod
    def error_event(body: bytes) -> bytes:
        return b"data: %b\n\n" % body


def _tier(name: str | None) -> str:
    return STANDARD if name in _STANDARD_TIERS else label(name)


class _WriteLifetimes(Struct):
    ttl_12h_tokens: TokenCount | None = None


class _InputDetails(Struct):
    cached_tokens: TokenCount | None = None
    cache_write_tokens: TokenCount | None = None
    cache_write_tokens_details: _WriteLifetimes | None = None
    audio_tokens: TokenCount | None = None


class _OutputDetails(Struct):
    reasoning_tokens: TokenCount | None = None
    audio_tokens: TokenCount | None = None


class _ToolUse(Struct):
    web_search_requests: TokenCount | None = None


class _Counts(Struct):
    prompt_tokens: TokenCount
    completion_tokens: TokenCount
    total_tokens: TokenCount | None = None
    prompt_tokens_details: _InputDetails | None = None
    completion_tokens_details: _OutputDetails | None = None
    prompt_cache_hit_tokens: TokenCount | None = None  # DeepSeek
    server_tool_use_details: _ToolUse | None = None  # OpenRouter


class _Groq(Struct):
    usage: _Counts | None = None


class _Reply(Struct):
    id: Any = None
    model: Any = None
    service_tier: Any = None
    error: Any = None
    choices: Raw = Raw(b"[]")
    usage: _Counts | None = None
    x_groq: _Groq | None = None


_read_reply = msgspec.json.Decoder(_Reply).decode
_NO_INPUT_DETAILS, _NO_OUTPUT_DETAILS = _InputDetails(), _OutputDetails()


class _Named(Struct):
    name: str | None = None


class _ToolCall(Struct):
    index: int | None = None
    id: str | None = None
    function: _Named | None = None
    custom: _Named | None = None


class _Message(Struct):
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    index: int = 0
    message: _Message | None = None
    delta: _Message | None = None


_read_choices = msgspec.json.Decoder(list[_Choice]).decode


class ChatMeter(Meter):
    markers = (b'_tokens"', b'"tool_calls"', b'"error"', b"[DONE]")
    request: ChatRequest

    def __init__(self, request: ChatRequest, cap: int) -> None:
        super().__init__(request, cap)
        self._counts: _Counts | None = None
        self._tier = request.ask.tier
        self._calls_seen: set[tuple[int, int, str | None]] = set()

    @property
    def reported(self) -> bool:
        return self._counts is not None

    def read_body(self, body: bytes) -> None:
        self.read_event(body)
        if self._counts is None:
            self.saw(body)

    def read_event(self, data: bytes) -> Event:
        if data == b"[DONE]":
            return Event.LAST
        try:
            reply = _read_reply(data)
            self._identify(reply.id, reply.model)
            counts = reply.usage or (reply.x_groq and reply.x_groq.usage)
            if counts and (counts.prompt_tokens or counts.completion_tokens):  # zeros mean "not counted"
                self._counts = counts
            if isinstance(reply.service_tier, str):
                self._tier = _tier(reply.service_tier)
            if reply.error:
                self.failed = True
                return Event.LAST
            if b'"tool_calls"' in data:
                self._count_tool_calls(_read_choices(reply.choices))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return Event.RELAY
        only_usage = reply.usage and bytes(reply.choices) == b"[]"
        return Event.DROP if only_usage and not self.request.wants_usage else Event.RELAY

    def _count_tool_calls(self, choices: list[_Choice]) -> None:
        for choice in choices:
            message = choice.message or choice.delta
            for position, call in enumerate((message and message.tool_calls) or ()):
                named = call.function or call.custom
                if named and named.name:
                    self._calls_seen.add((choice.index, call.index or position, call.id))
        self.tool_calls = len(self._calls_seen)

    def usages(self) -> list[Usage]:
        request, counts = self.request, self._counts
        usage = Usage(
            self.model or request.ask.model, Tokens(), tier=self._tier, unrated_tools=request.runs_tools
        )
        if counts is None:
            usage.guessed_input, usage.guessed_output = request.ask.input_guess, self.guess_output()
            return [usage]

        inner = counts.prompt_tokens_details or _NO_INPUT_DETAILS
        read = counts.prompt_cache_hit_tokens if inner.cached_tokens is None else inner.cached_tokens
        written = inner.cache_write_tokens
        fresh = max(0, counts.prompt_tokens - (read or 0))
        if written and written <= fresh:  # otherwise the writes count the same tokens as the reads
            fresh -= written
        outer = counts.completion_tokens_details or _NO_OUTPUT_DETAILS
        reasoning = outer.reasoning_tokens
        # Gemini's thinking can appear only in the total, and some servers count reasoning apart.
        produced = max(counts.completion_tokens, (counts.total_tokens or 0) - counts.prompt_tokens)
        answer = produced - (reasoning or 0) if produced >= (reasoning or 0) else produced

        usage.tokens = Tokens(fresh, read, written, answer, reasoning)
        if written and inner.cache_write_tokens_details:
            usage.long_writes = min(written, inner.cache_write_tokens_details.ttl_12h_tokens or 0)
        elif written and request.long_cache:
            usage.long_writes = written
        usage.audio_input = min(fresh, inner.audio_tokens or 0)
        usage.audio_output = min(answer, outer.audio_tokens or 0)
        if counts.server_tool_use_details:
            usage.searches = counts.server_tool_use_details.web_search_requests or 0
        return [usage]
