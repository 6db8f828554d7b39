"""The JSON Schema of a scenario, made from the classes that read one."""

from typing import Any

import msgspec

from gate.config.limits import TIME_LIMITS
from gate.config.scenario import Duration, Scenario
from gate.model.kinds import KINDS

_VARIABLE = {"type": "string", "pattern": r"\$\{\w+"}
_DURATION = {
    "type": "string",
    "pattern": r"^\s*[\d.,]+\s*[a-zA-Z]+\s*$|\$\{\w+",
    "examples": ["300ms", "1.5s"],
}
_LEVEL = {"type": ["number", "string"], "examples": ["-20dB"]}


def scenario_schema() -> dict[str, Any]:
    """Make the JSON Schema of scenario files."""
    schema = msgspec.json.schema(Scenario, schema_hook=lambda kind: _DURATION if kind is Duration else _LEVEL)
    count = {"type": "integer", "minimum": 0}
    limits: dict[str, Any] = dict.fromkeys(KINDS, count) | dict.fromkeys(TIME_LIMITS, _DURATION)
    limits["pause"] = limits["dead_air"] = {"anyOf": [_DURATION, count]}
    schema["$defs"]["Scenario"]["properties"]["limits"] |= {
        "properties": limits,
        "additionalProperties": False,
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_as_yaml_reads(schema)}


def _as_yaml_reads(node: Any) -> Any:
    """An editor takes `say: 42` for a number, where we read text; and any value may be a `${VARIABLE}`."""
    if isinstance(node, list):
        return [_as_yaml_reads(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _as_yaml_reads(value) for key, value in node.items()}
    if node.get("type") == "string" and "pattern" not in node:
        return node | {"type": ["string", "number", "boolean"]}
    if node.get("type") in ("integer", "boolean"):
        return {"anyOf": [node, _VARIABLE]} | {key: node[key] for key in ("description",) if key in node}
    return node
