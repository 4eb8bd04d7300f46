"""A ledger in PostgreSQL, for many nodes. Nothing here outlives a transaction, so PgBouncer may pool it."""
