"""Commands that wait for money which other work is holding, in one line for each account or group."""

from asyncio import Future, TimerHandle
from bisect import bisect_left, insort
from collections.abc import Callable
from typing import Any

from tollbook.core.books import Command


class Job:
    """A command, and the caller that awaits its answer."""

    __slots__ = ("answer", "command", "future", "on_wait", "owner", "ticket", "timer")

    def __init__(
        self, command: Command[Any], future: Future[Any], ticket: str, on_wait: Callable[["Job"], None] | None
    ) -> None:
        self.command = command
        self.future = future
        self.ticket = ticket
        self.on_wait = on_wait
        self.answer: Any = None
        self.owner: str | None = None  # whose line it stands in
        self.timer: TimerHandle | None = None


class WaitingRoom:
    def __init__(self) -> None:
        self.lines: dict[str, list[Job]] = {}
        self.first_in_line: dict[str, str] = {}

    def join(self, job: Job, owner: str) -> None:
        line = self.lines.setdefault(owner, [])
        insort(line, job, key=_ticket)
        job.owner = owner
        self.first_in_line[owner] = line[0].ticket

    def leave(self, job: Job) -> None:
        if job.owner is None:
            return
        line = self.lines[job.owner]
        del line[bisect_left(line, job.ticket, key=_ticket)]
        if line:
            self.first_in_line[job.owner] = line[0].ticket
        else:
            del self.lines[job.owner], self.first_in_line[job.owner]
        job.owner = None


def _ticket(job: Job) -> str:
    return job.ticket
