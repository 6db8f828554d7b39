"""Carries out one command: places calls, replays them, sweeps, tunes, compares or plays them."""
