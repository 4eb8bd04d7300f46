"""Where the ledger is kept: loading state for the core, and writing what it decided."""
