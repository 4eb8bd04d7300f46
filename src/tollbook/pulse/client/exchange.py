"""One logical request: the same bytes, sent until they are answered (Pulse 13.3). No I/O."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Generic, NamedTuple, TypeVar

from tollbook.pulse import wire
from tollbook.pulse.client.errors import PulseError, Rejected, Unavailable

A = TypeVar("A", bound=wire.Answer)


@dataclass(frozen=True)
class Timing:
    """The first three defaults are the specification's advice (13.3, 13.5)."""

    attempt_s: float = 2
    first_backoff_s: float = 1
    longest_backoff_s: float = 30
    patience_s: float = 10
    """How long a caller waits for an Action to open, a Call to be admitted, or a close to be answered."""
    report_within_s: float = 5
    """How long usage below `reportAt` may go unreported. The default profile allows 30 s (12.4)."""


class Reply(NamedTuple):
    status: int | None
    """None if no response came; then `body` says why."""
    body: bytes


class Exchange(Generic[A]):
    def __init__(
        self, path: str, body: bytes, read: Callable[[bytes], A], timing: Timing, rng: Random
    ) -> None:
        self.path = path
        self.body = body
        self.send_at = float("-inf")
        self.sent_at: float | None = None
        """Set while an attempt is out."""
        self.failure: PulseError | None = None
        self._read = read
        self._rng = rng
        self._backoff_s = timing.first_backoff_s
        self._longest_backoff_s = timing.longest_backoff_s

    def answer(self, reply: Reply, now: float) -> A | None:
        """The outcome, or None after noting the failure and when to send again."""
        self.sent_at, retry_after_s = None, 0
        if reply.status == 200:
            try:
                return self._read(reply.body)
            except ValueError as defect:
                self.failure = Unavailable(
                    f"The charging server's answer is not valid Pulse: {str(defect)!r}."
                )
        else:
            self.failure, retry_after_s = _failure(reply)
        self.send_at = now + retry_after_s + self._rng.uniform(0, self._backoff_s)
        self._backoff_s = min(2 * self._backoff_s, self._longest_backoff_s)
        return None


def _failure(reply: Reply) -> tuple[PulseError, int]:
    if reply.status is None:
        return Unavailable(
            f"No answer from the charging server: {reply.body.decode()}. Check its URL and CA."
        ), 0
    said, retry_after_s = f"The charging server answered {reply.status}", 0
    with suppress(ValueError):  # A proxy on the way may answer in any form.
        failure = wire.read_failure(reply.body)
        said, retry_after_s = f"{said} {failure.error_code}: {failure.message!r}", failure.retry_after or 0
    if reply.status >= 500 or reply.status in (408, 429):
        return Unavailable(f"{said}. Try again later."), retry_after_s
    return Rejected(f"{said}. Check the URL, the key and the tenant."), retry_after_s
