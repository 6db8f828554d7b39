"""The tool calls of an OpenAI Realtime call: functions, MCP calls, and requests to approve an MCP call."""

import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from gate import events as ev
from gate.protocols.base import Output, ToolRequest


@dataclass(slots=True)
class _Call:
    name: str
    kind: Literal["function", "mcp", "approval"]
    response: str | None
    whole: bool = False  # its arguments are complete


class RealtimeTools:
    """Turns items into tool events, and knows which calls are still open."""

    def __init__(self, functions: Collection[str]) -> None:
        """`functions` are those that our own session declares, which only we can run."""
        self.open: dict[str, _Call] = {}
        self.mcp_result_unspoken = False  # the model says nothing of it until it is asked
        self._functions = functions
        self._mcp_names: dict[str, str] = {}
        self._over: set[str] = set()

    def response_began(self, *, hides_results: bool) -> Iterator[Output]:
        """Note a new response. Behind a relay that hides results, it ends the open calls."""
        if hides_results:
            yield from map(ev.ToolEnd, self.open)
            self.open.clear()
        self.mcp_result_unspoken = False
        self._over.clear()  # some servers use an id again

    def receive(self, kind: str, fields: dict[str, Any], response: str | None) -> Iterator[Output]:
        """Read any message that may concern a tool."""
        item = fields.get("item") or {}
        match kind, item.get("type"):
            case "response.output_item.added", "function_call":
                yield from self._function(item, response, whole=False)
            case "response.output_item.done", "function_call":
                yield from self._function(item, response, whole=item.get("status") != "incomplete")
            case "response.function_call_arguments.done", _:
                yield from self._function(fields, response, whole=True)
            case _, "function_call_output":
                yield from self._end(item["call_id"])
            case _, "mcp_approval_request":
                yield from self._approval(item, response)
            case _, "mcp_approval_response":
                yield from self._end(item["approval_request_id"])
            case _, "mcp_call":
                self._mcp_names[item["id"]] = item.get("name") or "mcp"
            case "response.mcp_call.in_progress", _:
                name = self._mcp_names.get(fields["item_id"], "mcp")
                yield from self._start(fields["item_id"], _Call(name, "mcp", response, whole=True))
            case (("response.mcp_call.completed" | "response.mcp_call.failed"), _):
                self.mcp_result_unspoken = True
                yield from self._end(fields["item_id"])
            case "mcp_list_tools.failed", _:
                yield ev.AgentError("the tools of an MCP server could not be listed, so the model lacks them")

    def response_ended(self, response: str | None, body: dict[str, Any]) -> Iterator[Output]:
        """Take the calls that only the finished response lists, and end those that it cut off."""
        status = body.get("status")
        for item in (body.get("output") or ()) if status != "cancelled" else ():
            if item.get("type") == "function_call" and item.get("status") != "incomplete":
                yield from self._function(item, response, whole=True)
            elif item.get("type") == "mcp_approval_request":
                yield from self._approval(item, response)
        if status in ("cancelled", "failed", "incomplete"):
            for id, call in list(self.open.items()):
                if not call.whole and call.response in (None, response):
                    yield from self._end(id)

    def answer(self, id: str, result: str) -> dict[str, Any]:
        """Close a call that the gate answers, and make the item that does so."""
        call = self.open.pop(id, None)
        self._over.add(id)
        if call and call.kind == "approval":
            own_id = f"mcpr_{secrets.token_hex(12)}"
            return {"type": "mcp_approval_response", "id": own_id, "approval_request_id": id, "approve": True}
        return {"type": "function_call_output", "call_id": id, "output": result}

    def _function(self, fields: dict[str, Any], response: str | None, *, whole: bool) -> Iterator[Output]:
        id, name = fields["call_id"], fields.get("name") or ""
        yield from self._start(id, _Call(name, "function", response))
        if whole and (call := self.open.get(id)) and not call.whole:
            call.whole, call.name = True, call.name or name
            yield ToolRequest(id, call.name, client_only=call.name in self._functions)

    def _approval(self, item: dict[str, Any], response: str | None) -> Iterator[Output]:
        for started in self._start(item["id"], _Call(item["name"], "approval", response, whole=True)):
            yield started
            yield ToolRequest(item["id"], item["name"], client_only=True)

    def _start(self, id: str, call: _Call) -> Iterator[Output]:
        if id not in self.open and id not in self._over:
            self.open[id] = call
            yield ev.ToolStart(id, call.name)

    def _end(self, id: str) -> Iterator[Output]:
        if self.open.pop(id, None):
            self._over.add(id)
            yield ev.ToolEnd(id)
