"""Relaying server-sent events as they arrive, reading only the few that metering needs."""

import re

from tollbook.providers.api import Event, Meter

LARGEST_EVENT = 64 * 2**20
_EVENT_END = re.compile(rb"\n\r?\n")


class EventTooLarge(Exception):
    pass


class EventStream:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._unsent = bytearray()  # half an event, or everything from the last event on
        self._ended = False

    def feed(self, chunk: bytes) -> bytes:
        """Takes bytes cut anywhere. Returns the whole events that may go to the caller now."""
        unsent = self._unsent
        if not unsent and chunk.endswith(b"\n\n"):
            return self._read(chunk)
        searched = max(0, len(unsent) - 2)
        unsent += chunk
        if len(unsent) > LARGEST_EVENT:
            raise EventTooLarge
        end = 0 if self._ended else _start_of_event(unsent, searched, len(unsent))
        if not end:
            return b""
        block = bytes(unsent[:end])
        del unsent[:end]
        return self._read(block)

    def finish(self) -> bytes:
        """What was held back. It goes to the caller once the call is settled."""
        rest = bytes(self._unsent)
        if rest and not self._ended:
            self._meter.saw(rest)
            if self._meter.read_event(_data(rest)) is Event.DROP:
                rest = b""
        self._meter.end_of_stream()
        return rest

    def _read(self, block: bytes) -> bytes:
        meter = self._meter
        meter.saw(block)
        events = {}
        for marker in meter.markers if meter.model else (b'"model"', *meter.markers):
            found = block.find(marker)
            while found >= 0:
                match = _EVENT_END.search(block, found)
                end = events[_start_of_event(block, 0, found)] = match.end() if match else len(block)
                found = -1 if marker == b'"model"' else block.find(marker, end)

        relayed, kept_from = b"", 0
        for start, end in sorted(events.items()):
            verdict = meter.read_event(_data(block[start:end]))
            if verdict is Event.DROP:
                relayed += block[kept_from:start]
                kept_from = end
            elif verdict is Event.LAST:
                self._ended = True
                self._unsent[:0] = block[start:]
                return relayed + block[kept_from:start]
        return relayed + block[kept_from:]


def _start_of_event(stream: bytes | bytearray, earliest: int, at: int) -> int:
    """Where the event that holds this position begins, or 0 if that is before `earliest`."""
    plain = stream.rfind(b"\n\n", earliest, at)
    windows = stream.rfind(b"\n\r\n", max(plain, earliest), at)
    return windows + 3 if windows >= 0 else plain + 2 if plain >= 0 else 0


def _data(event: bytes) -> bytes:
    return b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")]).strip()
