"""Places a call and records it. Every clock and socket of a call is here."""
