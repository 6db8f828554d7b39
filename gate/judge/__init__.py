"""Gives each fault its severity and blame, and the call its verdict."""
