"""Testing exported records, Tollbook's or anyone's. A file can fail many more tests than it can pass."""

from contextlib import closing
from pathlib import Path

from tollbook.errors import TollbookError
from tollbook.verify.comparisons import CORRECTIONS, WITHOUT_ORIGINAL, among_records
from tollbook.verify.findings import Findings, Verdict
from tollbook.verify.worksheet import Worksheet

_LONGEST_LINE = 2**24
_NEEDS = {
    "a running system, to see what a known turn is recorded as": ("T6", "T7", "T8", "T11"),
    "the operations that no record mentions": ("T9",),
    "the totals that the records went into": ("T10",),
    "the records as they were first written": ("T12", "T13"),
    "the time of each component": ("T15",),
    "the independent count of outcomes": ("T16",),
    "the payers' balances": ("T17", "T24"),
    "the published envelopes and a running system": ("T18",),
    "a running system, to see what a repeat is answered with": ("T19",),
    "the provider's side of each refusal": ("T20",),
    "the reservations": ("T21", "T22", "T23"),
}


def verify_file(path: Path, idempotency_window_ms: int) -> Verdict:
    findings = Findings()
    findings.subject = "file"
    findings.undecided = {test: f"needs {what}" for what, tests in _NEEDS.items() for test in tests}
    with closing(Worksheet(findings)) as sheet:
        try:
            _read(path, sheet)
        except UnicodeDecodeError:
            raise TollbookError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        if not findings.records:
            raise TollbookError(f"{path} holds no records.")
        sheet.index()
        sheet.compare(among_records(idempotency_window_ms))
        if outside := sheet.count(f"SELECT 1 FROM ({CORRECTIONS}) AS it WHERE {WITHOUT_ORIGINAL}"):
            findings.undecided["T13"] += f"; {outside} corrected turns are not in the file"
    return findings.verdict()


def _read(path: Path, sheet: Worksheet) -> None:
    findings = sheet.findings
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            if not (written := line.strip()):
                continue
            if not findings.records and not (written.startswith("{") and written.endswith("}")):
                raise TollbookError(
                    f"{path} is not JSON Lines: line {number} is not one whole record. "
                    "Put each record on a line of its own, as `tollbook export turns` does."
                )
            findings.records += 1
            if record := sheet.add_record(f"line {number}", written.encode()):
                findings.gate_modes[record.gate_mode] += 1
