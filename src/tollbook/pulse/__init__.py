"""Pulse, the charging protocol: a client for gateways here, and the messages in `tollbook.pulse.wire`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tollbook.pulse.client import (
        Action,
        AsyncAction,
        AsyncCall,
        AsyncClient,
        Call,
        Client,
        NoRoom,
        PulseError,
        Refused,
        Rejected,
        Stopped,
        Timing,
        Unavailable,
    )

__all__ = [
    "Action",
    "AsyncAction",
    "AsyncCall",
    "AsyncClient",
    "Call",
    "Client",
    "NoRoom",
    "PulseError",
    "Refused",
    "Rejected",
    "Stopped",
    "Timing",
    "Unavailable",
]


def __getattr__(name: str) -> object:
    """Load the client on first use: a server needs only the wire package, and no HTTP client."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("tollbook.pulse.client"), name)
