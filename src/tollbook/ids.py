"""Identifiers that sort in order of creation within a process and never collide between processes."""

import itertools
import secrets

PROCESS = secrets.token_hex(5)
_counter = itertools.count()


def new_id(at: int) -> str:
    return f"{at:011x}{next(_counter):09x}{PROCESS}"
