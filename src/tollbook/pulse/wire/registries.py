"""The closed vocabularies of Pulse: refusals (6.4), stops (7.4), endings (3.5) and errors (13.1).

A name marked "ours" fills a gap in the published text.
"""

from enum import StrEnum


class Grade(StrEnum):
    """How well the server can back a refusal."""

    PROVEN = "PROVEN"
    BOUNDED = "BOUNDED"
    ATTESTED = "ATTESTED"


class RefusalReason(StrEnum):
    """In the order of checking."""

    DUPLICATE_ACTION = "DUPLICATE_ACTION"
    DRAINING = "DRAINING"
    NO_LAW = "NO_LAW"
    SERVICE_BARRED = "SERVICE_BARRED"
    PARENT_STOPPED = "PARENT_STOPPED"  # ours
    NO_HEADROOM = "NO_HEADROOM"  # ours
    EXPOSURE_CAP = "EXPOSURE_CAP"
    PREEMPTED = "PREEMPTED"
    NO_CAPACITY = "NO_CAPACITY"
    CONCURRENCY_LIMIT = "CONCURRENCY_LIMIT"  # ours
    ACCOUNT_VELOCITY = "ACCOUNT_VELOCITY"  # ours
    GROUP_VELOCITY = "GROUP_VELOCITY"


REFUSALS: dict[RefusalReason, tuple[Grade, bool | None]] = {
    RefusalReason.DUPLICATE_ACTION: (Grade.PROVEN, False),
    RefusalReason.DRAINING: (Grade.ATTESTED, True),
    RefusalReason.NO_LAW: (Grade.PROVEN, False),
    RefusalReason.SERVICE_BARRED: (Grade.ATTESTED, False),
    RefusalReason.PARENT_STOPPED: (Grade.PROVEN, False),
    RefusalReason.NO_HEADROOM: (Grade.PROVEN, None),
    RefusalReason.EXPOSURE_CAP: (Grade.PROVEN, None),
    RefusalReason.PREEMPTED: (Grade.BOUNDED, True),
    RefusalReason.NO_CAPACITY: (Grade.BOUNDED, True),
    RefusalReason.CONCURRENCY_LIMIT: (Grade.PROVEN, True),
    RefusalReason.ACCOUNT_VELOCITY: (Grade.PROVEN, True),
    RefusalReason.GROUP_VELOCITY: (Grade.PROVEN, True),
}
"""Each reason's grade, and whether it is retryable. None: only if other holds are the cause."""


class StopReason(StrEnum):
    """In order of precedence: when several hold, the first is reported."""

    ADMIN_FORCED = "ADMIN_FORCED"
    DRAINING = "DRAINING"
    PARENT_STOPPED = "PARENT_STOPPED"
    LAPSED = "LAPSED"
    CEILING_REACHED = "CEILING_REACHED"
    EXPOSURE_CAP = "EXPOSURE_CAP"
    NO_HEADROOM = "NO_HEADROOM"
    CALL_LIMIT = "CALL_LIMIT"
    MAX_RUNTIME = "MAX_RUNTIME"
    INFLATION = "INFLATION"
    SIGNATURES_REQUIRED = "SIGNATURES_REQUIRED"
    NO_CAPACITY = "NO_CAPACITY"


class Ending(StrEnum):
    CLOSE = "CLOSE"
    STOP = "STOP"
    LAPSE = "LAPSE"


class ErrorCode(StrEnum):
    """In the order of the gates of 3.5, then the server's own failures."""

    METHOD_NOT_ALLOWED = "METHOD_NOT_ALLOWED"
    UNSUPPORTED_MEDIA = "UNSUPPORTED_MEDIA"
    UNAUTHORIZED = "UNAUTHORIZED"
    FORBIDDEN = "FORBIDDEN"
    RATE_LIMITED = "RATE_LIMITED"
    UNSUPPORTED_VERSION = "UNSUPPORTED_VERSION"  # ours
    MALFORMED_REQUEST = "MALFORMED_REQUEST"
    MALFORMED_REPORT = "MALFORMED_REPORT"
    NOT_FOUND = "NOT_FOUND"
    INTERNAL = "INTERNAL"
    UNAVAILABLE = "UNAVAILABLE"


HTTP_STATUS = {
    ErrorCode.METHOD_NOT_ALLOWED: 405,
    ErrorCode.UNSUPPORTED_MEDIA: 415,
    ErrorCode.UNAUTHORIZED: 401,
    ErrorCode.FORBIDDEN: 403,
    ErrorCode.RATE_LIMITED: 429,
    ErrorCode.UNSUPPORTED_VERSION: 400,
    ErrorCode.MALFORMED_REQUEST: 400,
    ErrorCode.MALFORMED_REPORT: 400,
    ErrorCode.NOT_FOUND: 404,
    ErrorCode.INTERNAL: 500,
    ErrorCode.UNAVAILABLE: 503,
}
