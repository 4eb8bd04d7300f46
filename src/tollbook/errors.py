"""The failures that Tollbook reports. Messages name the cause and the cure, never a key or a prompt."""


class TollbookError(Exception):
    """Something the user can mend. The command line prints its message and nothing else."""


class LedgerUnavailable(TollbookError):
    """The ledger could not be read or written, so nothing was acknowledged."""


class BrokenInvariant(Exception):
    """A money rule was about to be broken. The transaction is rolled back: this is a bug."""
