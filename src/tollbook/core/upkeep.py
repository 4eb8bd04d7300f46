"""Commands that a node gives itself."""

from msgspec import Struct

from tollbook.core import reservation
from tollbook.core.books import Books
from tollbook.core.lapse import current_account, end_if_done
from tollbook.core.turn import Ending


class Attend(Struct):
    """Bring an account that nobody has asked about up to the clock."""

    account: str

    def decide(self, books: Books, now: int) -> None:
        current_account(books, self.account, now)


class ReleaseUnsent(Struct):
    """A hold was committed after its caller had been told that it failed. No provider was called."""

    account: str
    turn_id: str
    call_id: str

    def decide(self, books: Books, now: int) -> None:
        account = current_account(books, self.account, now)
        turn = books.open_turns.get(self.account, self.turn_id)
        if account and turn and self.call_id in turn.holds:
            reservation.lift_hold(books, account, turn, self.call_id)
            if turn.ending is not Ending.STOPPED:
                turn.ending = Ending.SYSTEM_FAILED
            turn.closing |= not (turn.named or turn.attempts)  # nothing else will come for it
            reservation.settle(books, account, turn, now)
            end_if_done(books, account, turn, now)
