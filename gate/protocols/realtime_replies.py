"""Sorts the items of OpenAI Realtime's responses into replies, and knows how to truncate them."""

from collections.abc import Iterator
from typing import Any

from gate.model.wire import Sound
from gate.protocols.base import from_base64
from player.codecs import AudioFormat


class RealtimeReplies:
    """Each item has its own audio-done, so an item that follows one is a further reply of its response."""

    def __init__(self) -> None:
        self.finished: set[str | None] = set()  # replies whose audio-done has been given
        self._of_response: dict[str | None, list[str | None]] = {}
        self._of_item: dict[tuple[str | None, str], str | None] = {}
        self._lengths_ms: dict[str | None, dict[tuple[str, int], float]] = {}  # of each reply's audio items

    def of_response(self, response: str | None) -> list[str | None]:
        """List the ids of a response's replies so far. The first is the response's own."""
        return self._of_response.setdefault(response, [response])

    def of_item(self, response: str | None, fields: dict[str, Any], *, active: bool) -> str | None:
        """Find the id of the reply that a message's item belongs to."""
        replies = self.of_response(response)
        if not (item := fields.get("item_id")):
            return replies[-1]
        if (response, item) not in self._of_item:
            if replies[-1] in self.finished and active:
                replies.append(f"{response}#{len(replies) + 1}")
            self._of_item[response, item] = replies[-1]
        return self._of_item[response, item]

    def sound(self, reply: str | None, fields: dict[str, Any], format: AudioFormat) -> Sound:
        """Decode an audio delta, and add its length to its item's."""
        data = from_base64(fields["delta"])
        if item := fields.get("item_id"):
            lengths = self._lengths_ms.setdefault(reply, {})
            key = (item, fields.get("content_index", 0))
            lengths[key] = lengths.get(key, 0.0) + len(data) / format.sample_bytes * 1000 / format.rate
        return Sound(data, format, reply)

    def truncations(self, reply: str | None, heard_ms: float) -> Iterator[dict[str, Any]]:
        """Make the messages that cut a reply's items back to what was heard."""
        for (item, part), length_ms in self._lengths_ms.pop(reply, {}).items():
            if heard_ms <= length_ms + 0.001:
                place = {"item_id": item, "content_index": part, "audio_end_ms": int(max(0.0, heard_ms))}
                yield {"type": "conversation.item.truncate", **place}
            heard_ms -= length_ms
