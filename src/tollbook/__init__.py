"""Spending limits that hold, and a ledger of what each turn cost.

The SDK is loaded on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tollbook.sdk.aio import AsyncClient, AsyncTurn
    from tollbook.sdk.sync import Client, Turn
    from tollbook.sdk.turns import Step
    from tollbook.sdk.values import ApiError, Record, Refused, Replayed, Unavailable

__all__ = [
    "ApiError",
    "AsyncClient",
    "AsyncTurn",
    "Client",
    "Record",
    "Refused",
    "Replayed",
    "Step",
    "Turn",
    "Unavailable",
]

_MODULES = {"Client": "sync", "Turn": "sync", "AsyncClient": "aio", "AsyncTurn": "aio", "Step": "turns"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tollbook' has no attribute {name!r}")
    return getattr(import_module(f"tollbook.sdk.{_MODULES.get(name, 'values')}"), name)
