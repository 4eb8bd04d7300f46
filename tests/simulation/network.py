"""Messages, and a network that loses, repeats, delays and reorders them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from tests.simulation.model.terms import HOUR, MINUTE, SECOND


@dataclass(eq=False)
class Message:
    about: tuple  # its kind, then whatever helps to read a trace
    command: Callable  # builds the command, when the message arrives
    predict: Callable  # puts that command to the model, and returns what the answer must contain
    observe: Callable = lambda answer: answer  # the core's answer as plain values
    on_answer: Callable = lambda answer: None  # the sender's reaction, if it hears
    stale_at: float = inf  # when its sender has given up for good


class Network:
    def __init__(self, rng):
        self.rng, self.in_flight = rng, []

    def send(self, message, now, repeatable=True):
        for _ in range(self.rng.choices((0, 1, 2, 3), (4, 80, 12, 4) if repeatable else (4, 96, 0, 0))[0]):
            longest = self.rng.choices((0, 3 * SECOND, MINUTE, 10 * MINUTE, 30 * HOUR), (70, 15, 8, 5, 2))[0]
            self.in_flight.append((now + self.rng.randint(0, longest), message))

    def arrivals(self, now, most):
        due = [entry for entry in self.in_flight if entry[0] <= now]
        chosen = self.rng.sample(due, min(most, len(due)))
        for entry in chosen:
            self.in_flight.remove(entry)
        return [message for _, message in chosen if now < message.stale_at]

    def loses_answer(self):
        return self.rng.random() < 0.05
