"""Why work may not be served. Whichever is raised, do not serve it."""

from msgspec import UNSET

from tollbook.errors import TollbookError
from tollbook.pulse import wire


class PulseError(TollbookError):
    pass


def _whose(limit_owner: str | None) -> str:
    """Pulse 12.1: a user must be able to tell a sponsor's limit from their own."""
    return f" (a limit set by {limit_owner})" if limit_owner else ""


class Refused(PulseError):
    """The server refused to open the Action."""

    def __init__(self, answer: wire.Refuse) -> None:
        self.answer = answer
        self.reason = answer.refusal_reason
        self.retryable = answer.retryable
        self.retry_after_s = None if answer.retry_after is UNSET else answer.retry_after
        self.limit_owner = answer.limit_owner or None
        self.review_contact = answer.review_contact or None
        cure = f"Try again in {self.retry_after_s or 1} s." if self.retryable else "Retrying will not help."
        super().__init__(f"Refused: {self.reason}{_whose(self.limit_owner)}. {cure}")


class Stopped(PulseError):
    """The Action is over. `reason` is a stop reason or, where the server gave none, the ending."""

    def __init__(self, reason: str, limit_owner: str | None = None) -> None:
        self.reason = reason
        self.limit_owner = limit_owner
        super().__init__(
            f"The Action has ended: {reason}{_whose(limit_owner)}. More work needs a new Action."
        )


class NoRoom(PulseError):
    """This Call cannot be admitted, though the Action goes on."""


class Unavailable(PulseError):
    """The server gave no usable answer in time."""


class Rejected(PulseError):
    """The server found fault with the request or the key: an HTTP 4xx."""
