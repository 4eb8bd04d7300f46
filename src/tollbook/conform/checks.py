"""A check, and what came of it."""

from collections.abc import Callable
from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

S = TypeVar("S")


class Failed(Exception):
    """The implementation broke the rule."""


class Skipped(Exception):
    """The rule could not be put to the test. Never a pass."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def same(what: str, got: object, expected: object) -> None:
    require(got == expected, f"{what} is {got!r}, expected {expected!r}")


class Result(Struct, frozen=True):
    name: str
    section: str
    ruling: bool
    """The published text leaves this open, and the check holds Tollbook's reading of it."""
    rule: str
    verdict: Literal["passed", "failed", "skipped"]
    detail: str


class Check(NamedTuple, Generic[S]):
    """A function whose docstring states the rule. It may return a measurement to show."""

    section: str
    ruling: bool
    test: Callable[[S], str | None]

    @property
    def name(self) -> str:
        return self.test.__name__.replace("_", "-")

    def run(self, subject: S) -> Result:
        about = (self.name, self.section, self.ruling, self.test.__doc__ or "")
        try:
            return Result(*about, "passed", self.test(subject) or "")
        except Failed as failure:
            return Result(*about, "failed", str(failure))
        except Skipped as reason:
            return Result(*about, "skipped", str(reason))


class Checklist(list[Check[S]]):
    def add(self, section: str, *, ruling: bool = False) -> Callable[[Callable[[S], str | None]], None]:
        return lambda test: self.append(Check(section, ruling, test))
