"""Anthropic Messages."""

from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec
from msgspec import Struct, structs

from tollbook.core.admit import REASONING_FLOOR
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

_IMAGE_TOKENS = 8000  # Anthropic scales an image down to under 5,000 tokens
_GUESSED_MEDIA_TOKENS = 1000
_DEFAULT_TOOL_USES = 10  # where Anthropic pauses its own loop
_WIDE_CONTEXT = 1_050_000

# Tools that the caller runs, and the tokens of instructions that Anthropic adds for each.
_CLIENT_TOOLS = {
    "custom": 0,
    "bash": 1024,
    "text_editor": 1024,
    "wait": 1024,
    "memory": 2048,
    "computer": 8192,
}
_TOOLSETS = (
    "browser_toolset",
    "computer_toolset",
)  # run by the caller too, with instructions of unknown size
# Tools that Anthropic runs, at most `max_uses` times. Later versions also run code, which nothing limits.
_LIMITABLE_TOOLS = {"web_search_20250305", "web_fetch_20250910"}
_COUNTED_TOOLS = (
    "web_search",
    "web_fetch",
    "advisor",
    "tool_search",
    "mcp_toolset",
)  # no fee is left unreported
_UNBOUNDED_FIELDS = {"compaction", "container", "fallbacks", "mcp_servers"}
# Content that is no longer, in tokens, than it is in bytes.
_PLAIN_BLOCKS = {"text", "thinking", "redacted_thinking", "tool_use", "server_tool_use", "tool_reference"}
_COUNTABLE = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")
_METERED = {
    *_UNBOUNDED_FIELDS,
    *_COUNTABLE,
    "max_tokens",
    "speed",
    "inference_geo",
    "thread",
    "cache_control",
}


class MessagesRequest(Request):
    path = "/v1/messages"
    counting_path = "/v1/messages/count_tokens"
    key_header = "x-api-key"
    default_headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}

    def __init__(self, fields: Fields, size: int, provider: str, headers: Mapping[str, str]) -> None:
        check_spelling(fields, _METERED)
        self._fields = fields
        self._provider = provider
        self.end_user = (typed(fields, "metadata", dict) or {}).get("user_id")
        self.runs_unrated_tools = False
        thinking = typed(fields, "thinking", dict) or {}
        self.ask = Ask(
            model_name(fields),
            size + PREAMBLE_TOKENS,
            size // BYTES_PER_TOKEN,
            whole_number(fields, "max_tokens", 0),
            reasons=thinking.get("type") not in (None, "disabled"),
            tier=label(typed(fields, "speed", str) or STANDARD),
            # Unsaid, the region is the workspace's. Pinning it could move data out of that region.
            maybe_regional=fields.get("inference_geo") != "global",
            context=_WIDE_CONTEXT if "context-1m" in headers.get("anthropic-beta", "") else 0,
        )
        if not fields.get("messages"):
            raise BadRequest("'messages' must be an array with at least one message.")
        self._read_caching(fields)
        self._read_content(fields, "system")
        for message in objects(fields, "messages"):
            self._read_content(message, "content")
        for tool in objects(fields, "tools"):
            self._read_tool(tool)
        self._read_features(fields)

    def _read_content(self, holder: Fields, name: str) -> None:
        content = holder.get(name)
        if type(content) is str or content is None:
            return
        for block in [content] if type(content) is dict else objects(holder, name):
            if "cache_control" in block:
                self._read_caching(block)
            kind = typed(block, "type", str) or ""
            if kind in _PLAIN_BLOCKS:
                continue
            if kind.endswith(("_result", "_error", "_output")):
                self._read_content(block, "content")
            elif kind == "tool_addition":
                if definition := typed(typed(block, "tool", dict) or {}, "definition", dict):
                    self._read_tool(definition, limitable=False)
            else:
                self._read_media(block, kind)

    def _read_media(self, block: Fields, kind: str) -> None:
        ask = self.ask
        source = block.get("source")
        if kind == "document" and isinstance(source, dict) and source.get("type") == "text":
            return
        size = len(encode(source)) if source else 0
        ask.input_guess += _GUESSED_MEDIA_TOKENS - size // BYTES_PER_TOKEN
        if kind == "image" and ask.input_bound is not None:
            ask.input_bound += _IMAGE_TOKENS - size
        else:
            ask.input_bound = None
            if isinstance(source, dict):
                self._read_content(source, "content")

    def _read_caching(self, holder: Fields) -> None:
        control = typed(holder, "cache_control", dict)
        if control is not None:
            lifetime = Caching.SHORT if control.get("ttl") in (None, "5m") else Caching.LONG
            self.ask.caching = max(self.ask.caching, lifetime)

    def _read_tool(self, tool: Fields, limitable: bool = True) -> None:
        ask = self.ask
        self._read_caching(tool)
        kind = typed(tool, "type", str) or "custom"
        family = kind.rstrip("0123456789").removesuffix("_")
        if family in _CLIENT_TOOLS:
            ask.input_bound = ask.input_bound and ask.input_bound + _CLIENT_TOOLS[family]
        elif family in _TOOLSETS:
            ask.input_bound = None
        elif kind in _LIMITABLE_TOOLS and limitable:
            ask.tool_uses += (whole_number(tool, "max_uses", 1, 10_000) or _DEFAULT_TOOL_USES,)
            ask.searches |= family == "web_search"
            ask.caching = max(ask.caching, Caching.SHORT)  # results may be cached between passes
        else:
            ask.unbounded = f"the tool {label(kind)}"
            self.runs_unrated_tools |= not kind.startswith(_COUNTED_TOOLS)

    def _read_features(self, fields: Fields) -> None:
        ask = self.ask
        for name in _UNBOUNDED_FIELDS.intersection(fields):
            if fields[name]:
                ask.unbounded = name
        if fields.get("thread"):  # the provider holds the earlier messages, and whatever tools they declared
            ask.unbounded = "thread"
        for edit in objects(typed(fields, "context_management", dict) or {}, "edits"):
            if not str(edit.get("type")).startswith("clear_"):
                ask.unbounded = f"the context edit {label(edit.get('type'))}"

    def body(self, cap: int, most_uses: int) -> bytes:
        fields: Fields = self._fields | {"max_tokens": cap}
        if self.ask.reasons and cap != self.ask.cap:
            budget = fields["thinking"].get("budget_tokens")
            if type(budget) is int and budget >= cap:  # it must stay below the cap
                budget = max(REASONING_FLOOR, cap - REASONING_FLOOR)
                fields["thinking"] = fields["thinking"] | {"budget_tokens": budget}
        if self.ask.tool_uses:
            fields["tools"] = [
                tool | {"max_uses": min(most_uses, tool.get("max_uses") or _DEFAULT_TOOL_USES)}
                if tool.get("type") in _LIMITABLE_TOOLS
                else tool
                for tool in fields["tools"]
            ]
        return encode(fields)

    @property
    def countable(self) -> bool:
        return self._provider == "anthropic" and not (self.ask.unbounded or self.ask.tool_uses)

    def counting_body(self) -> bytes:
        return encode({name: self._fields[name] for name in _COUNTABLE if name in self._fields})

    def meter(self, cap: int) -> "MessagesMeter":
        return MessagesMeter(self, cap)

    @staticmethod
    def error_body(status: int, code: str, message: str) -> dict[str, Any]:
        kinds = {
            401: "authentication_error",
            402: "billing_error",
            403: "permission_error",
            404: "not_found_error",
            413: "request_too_large",
            429: "rate_limit_error",
        }
        kind = "api_error" if status >= 500 else kinds.get(status, "invalid_request_error")
        return {
            "type": "error",
            "error": {"type": kind, "message": message, "code": code},
            "request_id": None,
        }

    @staticmethod
    def error_event(body: bytes) -> bytes:
        return b"event: error\ndata: %b\n\n" % body


class _WriteLifetimes(Struct):
    ephemeral_1h_input_tokens: TokenCount | None = None


class _OutputDetails(Struct):
    thinking_tokens: TokenCount | None = None


class _ToolUse(Struct):
    web_search_requests: TokenCount | None = None


class _Counts(Struct):
    input_tokens: TokenCount | None = None
    cache_read_input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None
    cache_creation: _WriteLifetimes | None = None
    output_tokens: TokenCount | None = None
    output_tokens_details: _OutputDetails | None = None
    server_tool_use: _ToolUse | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[_Counts] | None" = None
    type: str | None = None  # of an iteration
    model: str | None = None  # of an iteration


class _Block(Struct):
    type: str = ""


class _Message(Struct):
    """A whole reply, or any event of a stream."""

    type: str = ""
    id: Any = None
    model: Any = None
    usage: _Counts | None = None
    content: list[_Block] | None = None
    content_block: _Block | None = None
    message: "_Message | None" = None


_read_message = msgspec.json.Decoder(_Message).decode
_TOOL_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")


class MessagesMeter(Meter):
    markers = (b'_tokens"', b'tool_use"', b'"error"', b'"message_stop"')
    request: MessagesRequest

    def __init__(self, request: MessagesRequest, cap: int) -> None:
        super().__init__(request, cap)
        self._counts = _Counts()
        self._output_is_final = False
        self._stopped = False

    @property
    def reported(self) -> bool:
        return self._counts.input_tokens is not None

    def read_body(self, body: bytes) -> None:
        self.read_event(body)
        if not self._output_is_final:
            self.saw(body)

    def read_event(self, data: bytes) -> Event:
        try:
            event = _read_message(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return Event.RELAY
        message = event.message or event
        self._identify(message.id, message.model)
        if message.usage:
            # Counts are cumulative: each one overwrites the last, and none is added.
            given = {
                name: value for name, value in structs.asdict(message.usage).items() if value is not None
            }
            self._counts = structs.replace(self._counts, **given)
            self._output_is_final = event.type != "message_start" and "output_tokens" in given
        blocks = message.content or ([event.content_block] if event.content_block else ())
        self.tool_calls += sum([block.type in _TOOL_CALLS for block in blocks])
        self.failed |= event.type == "error"
        self._stopped |= event.type == "message_stop"
        return Event.LAST if self.failed or self._stopped else Event.RELAY

    def end_of_stream(self) -> None:
        self.failed |= not (self._stopped or self._output_is_final)

    def usages(self) -> list[Usage]:
        request, counts = self.request, self._counts
        served = self.model or request.ask.model
        main = self._usage(counts, served)
        main.tier = counts.speed or request.ask.tier
        main.unrated_tools = request.runs_unrated_tools
        if counts.input_tokens is None:
            main.guessed_input = request.ask.input_guess
        if not self._output_is_final:
            main.guessed_output = max(self.guess_output(), counts.output_tokens or 0)
            main.tokens.output = None
        usages = [main]

        # The counts at the top leave out compactions, advisors, and the models that declined before a fallback.
        fell_back = any(step.type == "fallback_message" for step in counts.iterations or ())
        for step in counts.iterations or ():
            declined = fell_back and step.type == "message" and step.model != served
            if declined or step.type not in ("message", "fallback_message"):
                usage = self._usage(step, step.model or (request.ask.model if declined else served))
                usage.by_tool = step.type == "advisor_message"
                usage.tier = main.tier if step.type == "compaction" else STANDARD
                usages.append(usage)
        return usages

    def _usage(self, counts: _Counts, model: str) -> Usage:
        thinking = counts.output_tokens_details.thinking_tokens if counts.output_tokens_details else None
        output, written = counts.output_tokens, counts.cache_creation_input_tokens
        if output is not None and thinking is not None:
            thinking = min(thinking, output)
            output -= thinking
        usage = Usage(
            model, Tokens(counts.input_tokens, counts.cache_read_input_tokens, written, output, thinking)
        )
        if written and counts.cache_creation:
            usage.long_writes = min(written, counts.cache_creation.ephemeral_1h_input_tokens or 0)
        elif written and self.request.ask.caching is Caching.LONG:
            usage.long_writes = written
        usage.searches = (counts.server_tool_use and counts.server_tool_use.web_search_requests) or 0
        usage.regional = self._counts.inference_geo == "us"
        return usage
