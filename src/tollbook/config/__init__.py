"""`tollbook.toml`: read, checked, and turned into the terms that the ledger keeps."""
