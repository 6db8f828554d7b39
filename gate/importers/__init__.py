"""Saves somebody's file as a run, so that it is judged and reported like any other."""
