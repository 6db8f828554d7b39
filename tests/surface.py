"""Lists what programs may rely on: commands, flags, scenario keys, JSON keys, exported names and their arguments.

`python -m tests.surface` prints the list. After a release, its new lines are added to `released_surface.txt`.
"""

import dataclasses
import inspect
import json
from importlib import import_module

import click
import msgspec
from click.testing import CliRunner

import gate
from gate.cli import main

EXPORTING = ("gate", "gate.protocols", "netem", "pipeline", "player")
# Modules that the manual names, and which have no `__all__`.
DOCUMENTED = ("gate.events", "gate.pytest_plugin", "player.codecs")


def surface():
    yield from _command("playgate", main)
    yield from _keys("scenario", json.loads(CliRunner().invoke(main, ["schema"]).stdout))
    yield from _keys("result", msgspec.json.schema(gate.Result))
    for name in (*EXPORTING, *DOCUMENTED):
        module = import_module(name)
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == name]
        for key in module.__all__ if name in EXPORTING else filter(_is_public, own):
            yield from _member(f"{name}.{key}", getattr(module, key))


def _command(words, command):
    yield words
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (f"{words} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from _command(f"{words} {name}", command.get_command(None, name))


def _keys(path, schema, root=None):
    root = root or schema
    if "$ref" in schema:
        yield from _keys(path, root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from _keys(f"{path}.{key}", inner, root)
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _keys(path, inner, root)


def _member(path, value):
    yield path
    is_ours = str(getattr(value, "__module__", "")).partition(".")[0] in EXPORTING
    if inspect.isclass(value) and is_ours and not issubclass(value, Exception):
        yield from _arguments(path, value)
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        for key in filter(_is_public, {*dir(value), *fields}):
            yield from (
                _member(f"{path}.{key}", m)
                if inspect.isroutine(m := getattr(value, key, None))
                else [f"{path}.{key}"]
            )
    elif inspect.isroutine(value) and is_ours:
        yield from _arguments(path, value)


def _arguments(path, function):
    """Each argument by name and by place, and again if it may be left out."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        yield f"{path}({parameter.name})"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{path}({parameter.name}) at {place}"
        if parameter.default is not parameter.empty:
            yield f"{path}({parameter.name}) is optional"


def _is_public(name):
    return not name.startswith("_")


if __name__ == "__main__":
    print("\n".join(sorted(set(surface()))))
