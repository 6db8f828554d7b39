"""Faults that end a reply before the caller has heard it."""

from dataclasses import replace

from pipeline import events
from pipeline.events import Audio, Event
from pipeline.faults.delivery import ReplyFault
from pipeline.faults.words import inside_word


class EarlyHangUp(ReplyFault):
    """the agent hangs up as soon as the reply is sent, with most of it still to play"""

    def spoil(self, now_ms: float, event: events.ReplyEvent) -> None:
        self.send(event)
        if isinstance(event, events.ReplyEnded):
            self.send(events.HangUp())


class _MidWord(ReplyFault):
    """Sends the reply up to the middle of a word, and `instead` of each event from there on."""

    def instead(self, event: events.ReplyEvent) -> Event | None:
        raise NotImplementedError

    def spoil(self, now_ms: float, event: events.ReplyEvent) -> None:
        if not self.struck and isinstance(event, Audio):
            wait_ms = (self.options.fault_time_ms or 1500.0) - self.offset_ms
            at_ms = inside_word(event.clip, event.start_ms + max(1.0, wait_ms))
            if at_ms is not None and at_ms <= event.end_ms:
                self.struck = 1
                self.send(replace(event, end_ms=at_ms))
        if sent := self.instead(event) if self.struck else event:
            self.send(sent)


class ClosedMidWord(_MidWord):
    """the connection is closed in good order, inside a word, fault_time (1.5s) into the reply"""

    def instead(self, event: events.ReplyEvent) -> Event | None:
        return events.HangUp()


class FailedResponse(_MidWord):
    """the response fails inside a word, fault_time (1.5s) into the reply"""

    def instead(self, event: events.ReplyEvent) -> Event | None:
        if isinstance(event, events.ReplyEnded):
            return replace(event, ending="failed")
        return None if isinstance(event, Audio | events.Said) else event


class Undecodable(_MidWord):
    """from inside a word, fault_time (1.5s) into the reply, no chunk is valid base64"""

    def instead(self, event: events.ReplyEvent) -> Event | None:
        return events.Undecodable(event.reply) if isinstance(event, Audio) else event
