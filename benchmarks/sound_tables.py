"""Prints the sound benchmarks' figures as Markdown."""

from collections.abc import Iterable


def print_table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print each row as soon as it is measured."""
    head = list(head)
    print(f"| {' | '.join(head)} |\n|{'---|' * len(head)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
