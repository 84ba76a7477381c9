"""What 0004 needs to read a ledger of 0.1.0. It imports no live code, so it never changes."""
