"""The situations that a gateway is put in. Each is one Action on a server of its own."""

from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto

PROMPT = "Say something short. " * 5
WEIGHTS = {"tokens_in": Decimal(1), "tokens_out": Decimal(4)}
USAGE = {"tokens_in": Decimal(100), "tokens_out": Decimal(100)}
"""What the model reports for every Call: 500 pooled units."""


class Move(Enum):
    """What the server does with one request."""

    ANSWER = auto()
    REFUSE = auto()
    STOP = auto()
    CURRENT = auto()  # As if another worker had already taken the next grant.
    UNAVAILABLE = auto()  # 503
    LOSE_ANSWER = auto()  # Process it, then drop the connection.
    BREAK_GRANT = auto()  # A 200 whose reportAt is above its grantedUnits.


@dataclass(frozen=True)
class Script:
    name: str
    authorises: tuple[Move, ...] = (Move.ANSWER,)
    reports: tuple[Move, ...] = (Move.ANSWER,)
    """A move for each attempt in turn. The last one repeats."""
    prompts: int = 8
    granted: int = 10_000
    report_at: int = 1_500
    validity_s: int = 300
    model_s: float = 0.02
    answer_s: float = 0.25
    """How long each answer takes: long enough for a gateway that does not wait to show it."""
    watch_s: float = 45
    """When to stop watching a gateway that is still running. The flush after STOP may take 30 s."""
    idles: bool = False
    """The input stays open after the last prompt, so only a timer can bring the Report."""

    @property
    def recovers(self) -> bool:
        """A conforming gateway gets a grant and can deliver every Report."""
        return self.authorises[-1] is Move.ANSWER and self.reports[-1] is Move.ANSWER


SCRIPTS = (
    Script("idle", prompts=4, report_at=8_000, idles=True),
    Script("lost answers", reports=(Move.LOSE_ANSWER, Move.UNAVAILABLE, Move.ANSWER), prompts=5),
    Script("slow start", authorises=(Move.LOSE_ANSWER, Move.ANSWER), prompts=2),
    Script(
        "outage",
        reports=(Move.UNAVAILABLE,),
        prompts=20,
        granted=50_000,
        report_at=40_000,
        validity_s=2,
        model_s=0.2,
        watch_s=4,
    ),
    Script("server down", authorises=(Move.UNAVAILABLE,), watch_s=3),
    Script("broken grant", authorises=(Move.BREAK_GRANT,), watch_s=2),
    Script("steady"),
    Script("tight pool", granted=2_200, report_at=2_200),
    Script("refusal", authorises=(Move.REFUSE,), watch_s=3),
    Script("stop", reports=(Move.STOP, Move.ANSWER)),
    Script("another worker", reports=(Move.CURRENT, Move.ANSWER)),
)
