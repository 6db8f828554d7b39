"""Reads a YAML file into typed sections, with errors that give the line and the remedy.

It goes by the type that a key expects and not by YAML's guess, so `say: no` and `say: 10:30` are text.
"""

import math
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from msgspec import inspect as types

from gate.config.scenario import Decibels, Duration, Ratio
from gate.model.errors import InputError, suggestion
from gate.model.redaction import Secrets
from netem.text import decode
from player.rules import parse_duration_ms

MAX_BYTES = 1 << 20
MAX_DEPTH = 40
MAX_VALUES = 200_000  # with aliases spelled out

Place = tuple[str | int, ...]
_T = TypeVar("_T")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class YamlReader:
    """Reads a YAML file into typed sections, and names the line of whatever is wrong."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self._secrets = secrets
        self._lines: dict[Place, int] = {}
        self._values = 0

    def read(self, kind: type[_T], key: str | None = None) -> _T:
        """With `key`, read only that section, so that the variables which the others name need not be set."""
        try:
            if (root := self._compose(self._text())) is None:
                raise InputError(f"{self.path} is empty. `playgate init` writes a scenario to start from")
            if key is not None and isinstance(root, yaml.MappingNode):
                root = {name.strip().lower(): node for name, node in self._entries(root, ()).items()}.get(key)
                if root is None or _is_null(root):
                    return kind()
            value: _T = self._convert(root, types.type_info(kind), () if key is None else (key,))
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.YAMLError:
            raise InputError(f"{self.path} is not a text file. Give a scenario in YAML") from None
        return value

    def error(self, place: Place, problem: str) -> InputError:
        """An error about the value at a place such as `("lines", 0, "audio")`."""
        known = next((place[:n] for n in range(len(place), 0, -1) if place[:n] in self._lines), None)
        line = f", line {self._lines[known]}" if known else ""
        name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)[1:]
        return InputError(f"{self.path}{line}: {name + ': ' if name else ''}{self._secrets.blank(problem)}")

    def _text(self) -> str:
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(
                f"{self.path}: {error.strerror}. Give a scenario, or run `playgate init`"
            ) from None
        if len(data) > MAX_BYTES:
            raise InputError(f"{self.path} is over {MAX_BYTES >> 20} MiB, far more than any scenario needs")
        text = decode(data)
        # Pasted from a web page or a word processor, the spaces that give YAML its shape may not be spaces.
        return re.sub(r"(?m)^[ \xa0]*(?:-\xa0)?|:\xa0", lambda match: match[0].replace("\xa0", " "), text)

    def _compose(self, text: str) -> yaml.Node | None:
        self._source = text.split("\n")
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{self.path} is nested more than {MAX_DEPTH} deep, which no scenario needs")
        node: yaml.Node | None = yaml.compose(text, _Loader)
        return node

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        # The line itself is never quoted: it may hold a key.
        mark = error.problem_mark or error.context_mark
        number = min(mark.line if mark else 0, len(self._source) - 1)
        line, problem = self._source[number], error.problem or "it cannot be parsed"
        remedy = "Check the indentation, and put quotes around text that holds ': ', '#' or brackets"
        if "nesting" in problem:
            remedy = "No scenario need be nested so deep"
        elif re.match(r"[ -]*\t", line):
            problem, remedy = "it is indented with a tab", "YAML takes only spaces there"
        elif "escape" in problem or "hexdecimal" in problem:
            remedy = "Between double quotes a backslash is an escape: use single quotes or forward slashes"
        elif "${" in line and "flow" in (error.context or ""):
            remedy = 'Between braces or brackets, put quotes around a variable: "${NAME}"'
        return InputError(f"{self.path}, line {number + 1}: this is not valid YAML: {problem}. {remedy}")

    def _convert(self, node: yaml.Node, kind: types.Type, place: Place) -> Any:
        self._count(place)
        self._lines.setdefault(place, node.start_mark.line + 1)
        match kind:
            case types.Metadata():
                return self._convert(node, kind.type, place)
            case types.UnionType():
                options = [option for option in kind.types if not isinstance(option, types.NoneType)]
                if str(node.value).strip().lower() not in _BOOLEANS and types.StrType() in options:
                    options = [option for option in options if not isinstance(option, types.BoolType)]
                fitting = next((option for option in options if _node_for(option) is type(node)), options[0])
                return self._convert(node, fitting, place)
            case types.AnyType():
                return self._as_written(node, place)
        if type(node) is not (wanted := _node_for(kind)):
            raise self.error(place, f"this must be {_describe(kind, wanted)}")
        match kind:
            case types.StructType():
                return self._section(node, kind, place)
            case types.ListType():
                return [self._convert(item, kind.item_type, (*place, i)) for i, item in enumerate(node.value)]
            case types.DictType():
                entries = self._entries(node, place).items()
                return {key: self._convert(value, kind.value_type, (*place, key)) for key, value in entries}
        try:
            return _scalar(self._substitute(node.value, place), kind)
        except ValueError as error:
            raise self.error(place, str(error)) from None

    def _count(self, place: Place) -> None:
        self._values += 1
        if self._values > MAX_VALUES or len(place) > MAX_DEPTH:
            raise InputError(f"{self.path}: its aliases spell out far more than any scenario needs")

    def _section(self, node: yaml.Node, kind: types.StructType, place: Place) -> Any:
        fields = {field.name: field for field in kind.fields}
        values = {}
        for key, value in self._entries(node, place).items():
            name = re.sub(r"[- ]", "_", key.strip().lower())
            if name not in fields:
                raise self.error((*place, key), f"unknown key. {suggestion(name, fields)}")
            if name in values:
                raise self.error((*place, key), "this key is given twice. Keep one")
            if not _is_null(value):
                values[name] = self._convert(value, fields[name].type, (*place, name))
        if missing := [name for name, field in fields.items() if field.required and name not in values]:
            raise self.error(place, f"`{missing[0]}` is missing")
        return kind.cls(**values)

    def _entries(self, node: yaml.Node, place: Place, depth: int = 0) -> dict[str, yaml.Node]:
        entries: dict[str, yaml.Node] = {}
        merged: dict[str, yaml.Node] = {}
        for key, value in node.value:
            self._count((*place, *range(depth)))
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(place, "a key must be plain text")
            self._lines[(*place, key.value)] = key.start_mark.line + 1
            if key.tag.endswith(":merge"):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self.error(place, "`<<` takes a mapping or a list of them")
                    merged = self._entries(source, place, depth + 1) | merged
            elif key.value in entries:
                raise self.error((*place, key.value), "this key is given twice. Keep one")
            else:
                entries[key.value] = value
        return merged | entries

    def _as_written(self, node: yaml.Node, place: Place) -> Any:
        """A value that is passed on as JSON, so only what JSON would read as a number or a truth is one."""
        self._count(place)
        if isinstance(node, yaml.MappingNode):
            return {key: self._as_written(v, (*place, key)) for key, v in self._entries(node, place).items()}
        if isinstance(node, yaml.SequenceNode):
            return [self._as_written(item, (*place, index)) for index, item in enumerate(node.value)]
        if _is_null(node):
            return None
        text = node.value
        if isinstance(node, yaml.ScalarNode) and not node.style:
            if text.lower() in ("true", "false"):
                return text.lower() == "true"
            if re.fullmatch(r"-?(0|[1-9]\d{0,17})", text):
                return int(text)
            if re.fullmatch(r"-?(\d+\.\d*|\.\d+)([eE][-+]?\d\d?)?", text):
                return float(text)
        return self._substitute(text, place)

    def _substitute(self, text: str, place: Place) -> str:
        def value_of(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            if escaped:
                return match[0][1:]
            if value := os.environ.get(name, "").strip():
                self._secrets.add(value, f"${{{name}}}")
                return value
            if default is None:
                state = "empty" if name in os.environ else "not set"
                raise self.error(
                    place, f"the environment variable {name} is {state}. Export it, and run again"
                )
            return default

        return _VARIABLE.sub(value_of, text)


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _node_for(kind: types.Type) -> type[yaml.Node]:
    if isinstance(kind, types.StructType | types.DictType):
        return yaml.MappingNode
    return yaml.SequenceNode if isinstance(kind, types.ListType) else yaml.ScalarNode


def _describe(kind: types.Type, node: type[yaml.Node]) -> str:
    if isinstance(kind, types.StructType):
        return f"a mapping, with keys such as {' and '.join(f'`{field.name}:`' for field in kind.fields[:2])}"
    if node is yaml.ScalarNode:
        return "a single value. Put quotes around text that starts with a bracket or holds ': '"
    return (
        "a list, each entry starting with '- '" if node is yaml.SequenceNode else "a mapping of `name: value`"
    )


def _scalar(text: str, kind: types.Type) -> Any:
    word = text.strip().lower()
    match kind:
        case types.BoolType():
            if word not in _BOOLEANS:
                raise ValueError(f"{text!r} must be true or false")
            return _BOOLEANS[word]
        case types.IntType():
            if not re.fullmatch(r"[-+]?\d{1,18}", word):
                raise ValueError(f"{text!r} must be a whole number, in digits alone")
            return int(word)
        case types.LiteralType():
            if word not in kind.values:
                raise ValueError(f"{text!r} is not taken here. {suggestion(word, map(str, kind.values))}")
            return word
        case types.CustomType(cls=cls) if cls is Duration:
            return Duration(parse_duration_ms(text))
        case types.CustomType(cls=cls):
            number = re.fullmatch(r"([-+\u2212]?\d+(?:[.,]\d+)?)\s*(?:db(?:fs)?)?", word)
            level = float(number[1].replace(",", ".").replace("\u2212", "-")) if number else math.inf
            if cls is Ratio:
                if not -20 <= level <= 120:
                    raise ValueError(f"{text!r} must be a ratio from -20dB to 120dB, such as 10dB")
                return Ratio(level)
            if not -120 <= level <= 0:
                raise ValueError(f"{text!r} must be a level from -120dB to 0dB, such as -20dB")
            return Decibels(level)
    return text
