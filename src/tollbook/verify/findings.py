"""The tests, what was found for each, and the level that follows from it."""

from collections import Counter, defaultdict
from typing import Literal

from msgspec import Struct

FORM = "form"  # not a numbered test, but Level 1 needs it: each record has the fields of section 5

# Each test's level, and what it asks.
TESTS = {
    "T1": (1, "Components add up to the total"),
    "T2": (1, "Money is decimal and names its currency"),
    "T3": (1, "Components have a provenance, estimates a method"),
    "T4": (1, "Unknown is never zero, and makes a record partial"),
    "T5": (1, "One outcome, a billable flag and a listed reason"),
    "T6": (1, "A loop is one record that counts its round trips"),
    "T7": (1, "Parallel tool calls are one iteration"),
    "T8": (1, "Failed attempts are counted"),
    "T9": (1, "Cost belongs to a turn, or shows as an orphan"),
    "T10": (1, "A sub-agent names its parent and counts once"),
    "T11": (1, "The model that served is the one recorded"),
    "T12": (1, "The exchange rate is that of admission"),
    "T13": (1, "A correction is appended and changes nothing"),
    "T14": (1, "The basis of the class is stated"),
    "T15": (2, "A refusal is recorded and not billed"),
    "T16": (2, "Every counted outcome has its record"),
    "T17": (2, "Charges equal billable turns plus corrections"),
    "T18": (2, "A breach of the envelope is handled and stated"),
    "T19": (2, "A repeated idempotency key makes no second turn"),
    "T20": (3, "A refusal reaches no provider"),
    "T21": (3, "A reservation is committed or released, once"),
    "T22": (3, "No reservation outlives its expiry"),
    "T23": (3, "A failed turn releases its reservation"),
    "T24": (3, "A record and its movement share a transaction"),
}
HIGHEST_LEVEL = {"enforcing": 3, "shadow": 2, "absent": 1}  # by gate mode (6.7)

_EXAMPLES = 5


class Result(Struct):
    id: str
    level: int
    title: str
    status: Literal["pass", "fail", "undecided"]
    checked: dict[str, int]  # how many checks were made, by where: `ledger`, `scratch` or `file`
    failures: int
    examples: list[str]
    undecided_because: str | None


class Verdict(Struct):
    level: int | None  # reached; null where undecided tests leave it open
    at_most: int
    passed: bool  # nothing failed
    records: int
    gate_modes: dict[str, int]
    orphans: int | None
    spans: int | None
    form: Result
    tests: list[Result]


class Findings:
    def __init__(self) -> None:
        self.subject = ""  # what is being examined
        self.gate_modes: Counter[str] = Counter()
        self.records = 0
        self.spans: int | None = None
        self.orphans: int | None = None
        self.undecided: dict[str, str] = {}
        self._checked: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._failures: Counter[str] = Counter()
        self._examples: defaultdict[str, list[str]] = defaultdict(list)

    def checked(self, test: str, times: int = 1) -> None:
        self._checked[self.subject][test] += times

    def fail(self, test: str, where: str, problem: str) -> None:
        self._failures[test] += 1
        if self._failures[test] <= _EXAMPLES:
            self._examples[test].append(f"{self.subject}, {where[:300]}: {problem[:300]}")

    def check(self, test: str, holds: object, where: str, problem: str) -> None:
        self.checked(test)
        if not holds:
            self.fail(test, where, problem)

    def verdict(self) -> Verdict:
        form = self._result(FORM, 1, "Records have the fields of section 5")
        tests = [self._result(test, *about) for test, about in TESTS.items()]
        failed = [result.level - 1 for result in (form, *tests) if result.status == "fail"]
        at_most = min([3, *failed, *(HIGHEST_LEVEL[mode] for mode in self.gate_modes)])
        is_open = any(result.status == "undecided" and result.level <= at_most for result in tests)
        return Verdict(
            level=None if is_open else at_most,
            at_most=at_most,
            passed=not failed,
            records=self.records,
            gate_modes=dict(self.gate_modes),
            orphans=self.orphans,
            spans=self.spans,
            form=form,
            tests=tests,
        )

    def _result(self, test: str, level: int, title: str) -> Result:
        failures = self._failures[test]
        reason = None if failures else self.undecided.get(test)
        checked = {subject: counts[test] for subject, counts in self._checked.items() if counts[test]}
        status: Literal["pass", "fail", "undecided"] = (
            "fail" if failures else "undecided" if reason else "pass"
        )
        return Result(test, level, title, status, checked, failures, self._examples[test], reason)
