"""Replies from any OpenAI-compatible chat endpoint, passed on sentence by sentence as they stream in."""

import json
import os
import re
import threading
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from pipeline.events import ToolCall
from pipeline.jobs import Steps, off_loop
from pipeline.options import Options
from pipeline.providers.base import Request, Tool
from pipeline.providers.prompt import SILENT, chat_messages

_SENTENCE_END = re.compile(r"""[.!?]+["')]*\s+|\n+""")
_ABBREVIATION = re.compile(r"\b(Mr|Mrs|Ms|Dr|St|vs|e\.g|i\.e|[A-HJ-Z])$")


def split_sentences(text: str) -> tuple[list[str], str]:
    """The sentences that are certainly whole, and the rest."""
    sentences, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        if not (end[0].startswith(".") and _ABBREVIATION.search(text, start, end.start())):
            sentences.append(text[start : end.end()])
            start = end.end()
    return sentences, text[start:]


def _speakable(sentences: Iterable[str]) -> list[str]:
    spoken = (sentence.replace(SILENT, "").strip() for sentence in sentences)
    return [sentence for sentence in spoken if re.search(r"\w", sentence)]


def _deltas(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    finished = False
    for line in lines:
        if not line.startswith(b"data:"):
            continue
        if (data := line[5:].strip()) == b"[DONE]":
            return
        if "error" in (chunk := json.loads(data)):
            raise RuntimeError(f"the endpoint reported {str(chunk['error'])[:200]}")
        for choice in (chunk.get("choices") or [])[:1]:
            finished |= bool(choice.get("finish_reason"))
            yield choice.get("delta") or {}
    if not finished:
        raise ConnectionError("the endpoint's answer broke off, or was not a stream")


class ChatReplier:
    """Asks an OpenAI-compatible API for each reply."""

    def __init__(self, options: Options, tools: Mapping[str, Tool]) -> None:
        self._options = options
        parameters = {"type": "object", "properties": {}}
        self._tools = [
            {
                "type": "function",
                "function": {"name": name, "description": tool.description, "parameters": parameters},
            }
            for name, tool in tools.items()
        ]

    def reply(self, request: Request) -> Steps[str | ToolCall]:
        return off_loop(partial(self._ask, request))

    def _post(self, request: Request) -> urllib.request.Request:
        body = {
            "model": self._options.chat_model,
            "stream": True,
            "messages": chat_messages(request, self._options.instructions),
            **({"tools": self._tools} if self._tools else {}),
        }
        base, mark, query = self._options.chat_url.partition("?")
        url = f"{base.rstrip('/')}/chat/completions{mark}{query}"
        post = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        if key := os.environ.get("CHAT_API_KEY", "").strip():
            post.add_unredirected_header("Authorization", f"Bearer {key}")
        return post

    def _ask(self, request: Request, cancelled: threading.Event) -> Iterator[str | ToolCall]:
        rest = ""
        calls: dict[int, ToolCall] = {}
        with urllib.request.urlopen(self._post(request), timeout=self._options.timeout_ms / 1000) as answer:
            for delta in _deltas(answer):
                if cancelled.is_set():
                    return
                sentences, rest = split_sentences(rest + (delta.get("content") or ""))
                yield from _speakable(sentences)
                for piece in delta.get("tool_calls") or ():
                    index, function = piece.get("index", 0), piece.get("function") or {}
                    call = calls.get(index, ToolCall("", ""))
                    name = call.name or function.get("name") or ""
                    calls[index] = ToolCall(name, call.arguments + (function.get("arguments") or ""))
        yield from _speakable([rest])
        yield from (ToolCall(call.name, call.arguments or "{}") for call in calls.values())
