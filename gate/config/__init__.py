"""Turns a scenario and the flags into a checked `Plan`."""
