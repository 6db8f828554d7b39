"""Writes and opens a run's folder."""
