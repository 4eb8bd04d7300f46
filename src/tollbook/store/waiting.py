"""Commands that wait for money which other work is holding, in one line for each account or group."""

from asyncio import Future, TimerHandle
from bisect import bisect_left, insort
from collections.abc import Callable
from typing import Any

from tollbook.core.books import Command


class Job:
    """A command, and the caller that awaits its answer."""

    __slots__ = ("command", "future", "on_wait", "ticket", "timer")

    def __init__(
        self, command: Command[Any], future: Future[Any], ticket: str, on_wait: Callable[["Job"], None] | None
    ) -> None:
        self.command = command
        self.future = future
        self.ticket = ticket
        self.on_wait = on_wait
        self.timer: TimerHandle | None = None


class WaitingRoom:
    """A batch works on a copy: the room itself changes only once the batch has committed."""

    def __init__(self) -> None:
        self.lines: dict[str, list[Job]] = {}
        self.first_in_line: dict[str, str] = {}
        self.owners: dict[Job, str] = {}  # whose line each job stands in

    def copy(self) -> "WaitingRoom":
        room = WaitingRoom()
        room.lines = {owner: line.copy() for owner, line in self.lines.items()}
        room.first_in_line, room.owners = self.first_in_line.copy(), self.owners.copy()
        return room

    def join(self, job: Job, owner: str) -> None:
        line = self.lines.setdefault(owner, [])
        insort(line, job, key=_ticket)
        self.owners[job] = owner
        self.first_in_line[owner] = line[0].ticket

    def leave(self, job: Job) -> str | None:
        """Returns whose line it stood in, if any."""
        owner = self.owners.pop(job, None)
        if owner is not None:
            line = self.lines[owner]
            del line[bisect_left(line, job.ticket, key=_ticket)]
            if line:
                self.first_in_line[owner] = line[0].ticket
            else:
                del self.lines[owner], self.first_in_line[owner]
        return owner


def _ticket(job: Job) -> str:
    return job.ticket
