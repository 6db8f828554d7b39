"""Reads a saved run back as a `HeardCall`: as it was, or replayed under other settings."""
