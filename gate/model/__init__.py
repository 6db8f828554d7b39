"""The types and constants that the other folders share. Nothing here does I/O."""
