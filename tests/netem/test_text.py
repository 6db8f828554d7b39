"""Text files, however they were saved."""

import pytest

from netem.text import decode


@pytest.mark.parametrize("words", ["€5", "Voilà", "ÀÉÎ", "©®™", "\u201chi\u201d", "x"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_a_short_file_keeps_its_letters(words, encoding):
    for text in (f"lines:\n  - say: {words}\n", f"lines:\n  - say: {words}.\n"):
        assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


def test_damage_costs_only_the_letters_that_it_touches():
    assert decode("delay 5ms".encode("utf-16")[:-1]) == "delay 5m\ufffd"
    assert decode(b"# \x81\ndelay 5ms") == "# \ufffd\ndelay 5ms"
