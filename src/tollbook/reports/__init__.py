"""Reading the ledger: the same rows that enforcement wrote, on a connection that never blocks it."""
