"""Every money rule. No I/O, no clock and no randomness: time and identifiers arrive as arguments."""
