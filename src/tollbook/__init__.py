"""Spending limits that hold, and a ledger of what each turn cost."""
