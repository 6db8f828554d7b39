"""Decides when the caller speaks. It owns no clock, so live calls, replays and tests all run it."""
