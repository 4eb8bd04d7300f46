"""The Python client of the turn API. `turns.py` decides what to send; `sync.py` and `aio.py` send it."""
