"""Loads a profile from what a user wrote: a name, a file, a netem string, or several joined by '+'."""

import os
import re
from pathlib import Path

from netem.errors import ProfileError, quoted, suggestion
from netem.grammar import is_netem
from netem.part import Part, check_format, read_part
from netem.profile import MOST_PARTS, Profile
from netem.text import decode

_NAMED = Path(__file__).with_name("profiles")


def profile_names() -> list[str]:
    """Return the names of the bundled profiles."""
    return sorted(path.stem for path in _NAMED.glob("*.yaml"))


def load_profile(spec: str, base: Path | None = None) -> Profile:
    """Load a profile from a name, a file, a netem string, or several of these joined by '+'.

    Files are looked for relative to `base`, by default the working directory. A bundled name wins over a
    file of that name. Raises ProfileError.
    """
    spec, base = spec.strip(), base or Path()
    # A file's own name may hold a plus.
    pieces = [spec] if _file(spec, base) else [piece.strip() for piece in spec.split("+")]
    if not all(pieces):
        raise ProfileError(
            f"profile {quoted(spec)} has an empty part. Write a name, such as 4g or brazil+4g."
        )
    if len(pieces) > MOST_PARTS:
        raise ProfileError(f"profile {quoted(spec)} has more than {MOST_PARTS} parts.")
    names, parts = zip(*(_load_piece(piece, base) for piece in pieces), strict=True)
    return Profile(spec if list(names) == pieces else "+".join(names), parts)


def _file(piece: str, base: Path) -> Path | None:
    # Unlike pathlib, these two do not raise on a name that is too long, or on an unknown user.
    path = base / (os.path.expanduser(piece) if "\0" not in piece else piece)
    return path if os.path.isfile(path) else None


def _load_piece(piece: str, base: Path) -> tuple[str, Part]:
    names = profile_names()
    if piece.lower() in names:
        return piece, _read_file(_NAMED / f"{piece.lower()}.yaml")
    if path := _file(piece, base):
        return path.stem, _read_file(path)
    if not is_netem(piece):
        if os.path.isdir(base / piece):
            raise ProfileError(
                f"profile {quoted(piece)} is a folder. For a run, use `playgate profile import`."
            )
        if re.search(r"[/\\]|\.(ya?ml|json)$", piece):
            raise ProfileError(f"profile file {str(base / piece)!r} does not exist.")
        raise ProfileError(
            f"no profile or file is named {quoted(piece)}.{suggestion(piece, names)} "
            "`playgate profile list` shows the names."
        )
    try:
        return piece, read_part({"both": piece})
    except ProfileError as error:
        raise ProfileError(f"profile {quoted(piece)}: {error}") from None


def _read_file(path: Path) -> Part:
    try:
        text = decode(path.read_bytes())
        if not re.search(r"""\bformat["']?\s*:""", text) or path.suffix == ".jsonl":
            raise ProfileError(
                "not a profile file, which holds 'format: 1'. "
                "Turn a recording into one with `playgate profile import`."
            )
        return read_part(check_format(_parse_yaml(text)))
    except OSError as error:
        raise ProfileError(f"{path}: cannot be read: {error.strerror}.") from None
    except ProfileError as error:
        raise ProfileError(f"{path}: {error}") from None


def _parse_yaml(text: str) -> object:
    import yaml

    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if isinstance(root, yaml.MappingNode):
            # YAML would keep the last of two `down:` lines and silently drop the first.
            seen = set()
            for key in (key for key, _ in root.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{quoted(key.value)} is given twice", key.start_mark
                    )
                seen.add(key.value)
        return loader.construct_document(root) if root else None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ProfileError(f"{line}not valid YAML: {error.problem}.") from None
    # PyYAML lets the errors of its converters through, for a date such as 2024-13-01 or a wrong tag.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError):
        raise ProfileError("not valid YAML.") from None
