"""What the gateway needs from a provider API."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum, auto
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from tollbook.core.bound import Ask
from tollbook.core.usage import Usage
from tollbook.providers.body import Fields

TokenCount = Annotated[int, Meta(ge=0, le=10**12)]

PREAMBLE_TOKENS = 2048  # covers what providers add unseen: tool instructions, system preambles
BYTES_PER_TOKEN = 4  # for estimates only; a bound counts one token for every byte

_OUTPUT_TEXT = re.compile(
    rb'"(?:content|text|thinking|reasoning|reasoning_content|refusal|arguments|partial_json)":\s*"((?:[^"\\]++|\\.)++)'
)
_UNCOUNTED_BYTES = 64 * 1024


class Event(Enum):
    """What to do with one event of a stream."""

    RELAY = auto()
    DROP = auto()  # only we asked for it
    LAST = auto()  # held back until the call is settled


class Meter(ABC):
    """Reads one reply, whole or event by event."""

    markers: ClassVar[tuple[bytes, ...]]  # after the first, only events that hold one of these are read

    def __init__(self, request: "Request", cap: int) -> None:
        self.request = request
        self.cap = cap
        self.model: str | None = None
        self.response_id: str | None = None
        self.tool_calls = 0
        self.failed = False  # the provider reported an error after its 200
        self._text_pieces = self._text_bytes = self._uncounted_bytes = 0
        self._uncounted: list[bytes] = []

    @abstractmethod
    def read_body(self, body: bytes) -> None: ...

    @abstractmethod
    def read_event(self, data: bytes) -> Event: ...

    @abstractmethod
    def usages(self) -> list[Usage]:
        """What the call used. What the provider left out is estimated, and marked so."""

    @property
    @abstractmethod
    def reported(self) -> bool:
        """Whether the provider gave any count."""

    def end_of_stream(self) -> None:  # noqa: B027
        """The provider closed the stream in good order."""

    def saw(self, output: bytes) -> None:
        """Keep output for an estimate. Most replies need none, so counting waits as long as it can."""
        self._uncounted.append(output)
        self._uncounted_bytes += len(output)
        if self._uncounted_bytes > _UNCOUNTED_BYTES:
            self._count_text()

    def guess_output(self) -> int:
        self._count_text()
        guess = max(self._text_pieces, -(-self._text_bytes // BYTES_PER_TOKEN), self.tool_calls)
        return min(guess, self.cap * self.request.ask.choices)

    def _identify(self, response_id: Any, model: Any) -> None:
        if model and isinstance(model, str):
            self.model = model[:256]
        if response_id and isinstance(response_id, str):
            self.response_id = response_id[:256]

    def _count_text(self) -> None:
        pieces = _OUTPUT_TEXT.findall(b"".join(self._uncounted))
        self._text_pieces += len(pieces)
        self._text_bytes += sum(map(len, pieces))
        self._uncounted, self._uncounted_bytes = [], 0


class Request(ABC):
    """One request to a provider API. The class stands for the API itself."""

    path: ClassVar[str]
    counting_path: ClassVar[str] = ""
    key_header: ClassVar[str]
    default_headers: ClassVar[Mapping[str, str]] = {}

    ask: Ask
    end_user: Any  # the API's own field for the operator's customer

    @abstractmethod
    def __init__(self, fields: Fields, size: int, provider: str, headers: Mapping[str, str]) -> None:
        """Raises `BadRequest` for what cannot be metered as it is written."""

    @abstractmethod
    def body(self, cap: int, most_uses: int) -> bytes:
        """The request as it goes upstream."""

    @abstractmethod
    def meter(self, cap: int) -> Meter: ...

    @staticmethod
    @abstractmethod
    def error_body(status: int, code: str, message: str) -> dict[str, Any]:
        """An error in the shape that this API's SDKs expect."""

    @staticmethod
    @abstractmethod
    def error_event(body: bytes) -> bytes: ...

    @property
    def countable(self) -> bool:
        """Whether the provider's free counting endpoint could bound this call's input."""
        return False

    def counting_body(self) -> bytes:
        return b""

    def objects_to_our_cap(self, error: bytes) -> bool:
        """Whether a 400 names the cap that we added."""
        return self.ask.cap is None and (b"max_tokens" in error or b"max_completion_tokens" in error)

    def is_free_rejection(self, error: bytes) -> bool:
        """Whether a 4xx came before any billed work."""
        return True
