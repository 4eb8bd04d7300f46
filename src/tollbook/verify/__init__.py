"""Turn Accounting's conformance tests, T1 to T24: on a ledger, on a scratch instance, or on anyone's file."""
