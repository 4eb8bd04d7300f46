"""Drives a charging server from outside, as a gateway would and as one should not."""

from collections.abc import Iterator, Sequence

from tollbook.conform.checks import Check, Result
from tollbook.conform.server import arithmetic, endings, gates, parsing, privacy, states
from tollbook.conform.server.probe import Probe, Target
from tollbook.errors import TollbookError

__all__ = ["CHECKS", "Target", "examine"]

# Privacy comes last because it reads every response that the others drew.
CHECKS = [check for part in (gates, parsing, states, endings, arithmetic, privacy) for check in part.CHECKS]


def examine(target: Target, only: Sequence[str] = ()) -> Iterator[Result]:
    """Run every check, or those named. Each closes the Actions that it opened."""
    checks = _choose(only)
    with Probe(target) as probe:
        probe.preflight()
        for check in checks:
            yield check.run(probe)
            probe.close_actions()


def _choose(names: Sequence[str]) -> list[Check[Probe]]:
    if unknown := set(names) - {check.name for check in CHECKS}:
        raise TollbookError(f"No check is called {min(unknown)!r}. Run without --only to see their names.")
    return [check for check in CHECKS if not names or check.name in names]
