"""What OpenAI's APIs share, and the servers that imitate them: errors, tiers, cache lifetimes and counts."""

from decimal import Decimal
from typing import Any

from msgspec import Struct

from tollbook.core.bound import Ask, Caching
from tollbook.core.rates import STANDARD
from tollbook.core.usage import Bill, Tokens, Usage
from tollbook.providers.api import Request, TokenCount
from tollbook.providers.body import Fields, label, typed

OPENAI = {"openai", "azure"}
IMAGE_TOKENS = 50_000  # the dearest image at OpenAI is 48,169 tokens: eight tiles on gpt-4o-mini

# Fields with which some server multiplies the work, overrides the cap, or runs tools of its own.
UNBOUNDED_FIELDS = {
    *("best_of", "extra_body", "generation_config", "max_new_tokens", "use_beam_search"),
    *("chat_template", "prompt_embeds", "n_cmpl", "n_predict", "num_predict", "options"),
    *("models", "preset", "plugins", "compound_custom", "search_parameters", "web_search_options"),
}
_TOOL_FIELDS = ("plugins", "compound_custom", "search_parameters", "web_search_options")
_MODELS_WITH_TOOLS = ("search", ":online", "compound")
_CACHE_FIELDS = ("prompt_cache_options", "prompt_cache_breakpoint", "cache_control")
_STANDARD_TIERS = {None, "auto", "default", "on_demand", "standard"}


class OpenAIRequest(Request):
    key_header = "authorization"
    runs_unrated_tools = False  # tools whose fees the reply will not count

    def _read_common(self, fields: Fields, unbounded_fields: set[str]) -> None:
        ask = self.ask
        self.end_user = fields.get("user") or fields.get("safety_identifier")
        ask.tier = tier(typed(fields, "service_tier", str))
        ask.caching = Caching.SHORT  # OpenAI writes to its cache unasked
        self._read_lifetime(fields)
        for name in unbounded_fields.intersection(fields):
            if fields[name] is not None:
                ask.unbounded = name
                self.runs_unrated_tools |= name in _TOOL_FIELDS
        name = self.target.model.lower()
        for word in _MODELS_WITH_TOOLS:
            if word in name and "research/" not in name:
                ask.unbounded, self.runs_unrated_tools = f"the tools built into {ask.model}", True
        for modality in typed(fields, "modalities", list) or ():
            if modality == "audio":
                ask.speaks = True
            elif modality != "text":
                ask.unbounded, self.runs_unrated_tools = f"{label(modality)} output", True

    def _read_lifetime(self, holder: Fields) -> None:
        for name in _CACHE_FIELDS:
            if name in holder and (typed(holder, name, dict) or {}).get("ttl") not in (None, "5m", "30m"):
                self.ask.caching = Caching.LONG

    def _read_tool_choice(self, fields: Fields, tools: int) -> None:
        choice = fields.get("tool_choice")
        named = isinstance(choice, dict) and choice.get("type") != "allowed_tools"
        self.forces_tool = named or (choice == "required" and tools == 1)

    def _pinned_tier(self) -> Fields:
        """Left alone, the tier is whatever the OpenAI project is set to."""
        return (
            {"service_tier": "default"}
            if self.target.provider == "openai" and self.ask.tier == STANDARD
            else {}
        )

    def is_free_rejection(self, error: bytes) -> bool:
        return b'"tool_use_failed"' not in error  # Groq sends it after generating

    @staticmethod
    def error_body(status: int, code: str, message: str) -> dict[str, Any]:
        kinds = {402: "insufficient_quota", 429: "rate_limit_error"}
        kind = "server_error" if status >= 500 else kinds.get(status, "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    @staticmethod
    def model_entry(name: str, owner: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": 0, "owned_by": owner}

    @staticmethod
    def model_list(entries: list[dict[str, Any]]) -> dict[str, Any]:
        return {"object": "list", "data": entries}


def tier(name: str | None) -> str:
    return STANDARD if name in _STANDARD_TIERS else label(name)


class _WriteLifetimes(Struct):
    ttl_12h_tokens: TokenCount | None = None


class InputDetails(Struct):
    cached_tokens: TokenCount | None = None
    cache_write_tokens: TokenCount | None = None
    cache_write_tokens_details: _WriteLifetimes | None = None
    audio_tokens: TokenCount | None = None


class OutputDetails(Struct):
    reasoning_tokens: TokenCount | None = None
    audio_tokens: TokenCount | None = None


class _ToolUse(Struct):
    web_search_requests: TokenCount | None = None


class Counts(Struct, kw_only=True):
    """Chat's names for them. Responses renames four."""

    prompt_tokens: TokenCount
    completion_tokens: TokenCount
    total_tokens: TokenCount | None = None
    prompt_tokens_details: InputDetails | None = None
    completion_tokens_details: OutputDetails | None = None
    prompt_cache_hit_tokens: TokenCount | None = None  # DeepSeek
    # OpenRouter
    server_tool_use_details: _ToolUse | None = None
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None


_NO_INPUT_DETAILS, _NO_OUTPUT_DETAILS = InputDetails(), OutputDetails()


def usage_of(counts: Counts, model: str, served_tier: str, ask: Ask, provider: str) -> Usage:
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

    usage = Usage(model, Tokens(fresh, read, written, answer, reasoning), tier=served_tier)
    if written and inner.cache_write_tokens_details:
        usage.long_writes = min(written, inner.cache_write_tokens_details.ttl_12h_tokens or 0)
    elif written and ask.caching is Caching.LONG:
        usage.long_writes = written
    usage.audio_input = min(fresh, inner.audio_tokens or 0)
    usage.audio_output = min(answer, outer.audio_tokens or 0)
    if counts.server_tool_use_details:
        usage.searches = counts.server_tool_use_details.web_search_requests or 0
    if provider == "openrouter":
        usage.bill = bill_of(counts.cost, counts.cost_details, counts.is_byok)
    return usage


def bill_of(cost: Any, details: Any, is_byok: Any) -> Bill | None:
    """With the operator's own provider key, OpenRouter's `cost` is only its fee."""
    details = details if isinstance(details, dict) else {}
    total = _amount(cost)
    upstream = _amount(details.get("upstream_inference_cost")) if is_byok else 0
    if total is None or upstream is None:
        return None
    return Bill(
        total + upstream,
        _amount(details.get("upstream_inference_prompt_cost", details.get("upstream_inference_input_cost"))),
        _amount(
            details.get("upstream_inference_completions_cost", details.get("upstream_inference_output_cost"))
        ),
    )


def _amount(value: Any) -> Decimal | None:
    """Only what exact arithmetic can carry."""
    if type(value) not in (int, Decimal) or not 0 <= value < 10**6:
        return None
    amount = Decimal(value)
    return amount if int(amount.as_tuple().exponent) >= -30 else None
