"""An agent, assembled from options, and the connections that hear it."""

import logging
import math
from dataclasses import replace

from pipeline.agent import Agent
from pipeline.events import CallerEvent, Event, Failed
from pipeline.faults import faulty_options, faulty_providers
from pipeline.oddities import odd_providers
from pipeline.options import Options
from pipeline.providers.choose import choose_providers

# Audio that has been sent cannot always be taken back, so there the agent stays this close to real time.
SHORT_LEAD_MS = 120.0
# Where a tool cannot be shown, a long pause would look like the end of the turn.
SHOWN_TOOL_MS = 2000.0
HIDDEN_TOOL_MS = 800.0

log = logging.getLogger("pipeline")


class Room:
    """One agent, and the callers who share it."""

    def __init__(self, options: Options, *, can_clear: bool = False, shows_tools: bool = False) -> None:
        if options.tool_time_ms is None:
            options = replace(options, tool_time_ms=SHOWN_TOOL_MS if shows_tools else HIDDEN_TOOL_MS)
        if not shows_tools:
            options = replace(options, tools="server")
        providers = faulty_providers(odd_providers(choose_providers(options), options), options)
        self.agent = Agent(
            faulty_options(options), providers, lead_ms=math.inf if can_clear else SHORT_LEAD_MS
        )
        self.inboxes: dict[str, list[Event]] = {}  # by caller

    def take_call(self, now_ms: float, caller: str) -> None:
        """In a call of one's own, dialling is both the invitation and the consent."""
        self.agent.consent(caller, True)
        self.agent.join(now_ms, caller)

    def poll(self, now_ms: float) -> None:
        """Deliver the agent's news: what concerns one caller to that caller, the rest to all."""
        for event in self.agent.poll(now_ms):
            if isinstance(event, Failed):
                log.warning("%s failed: %r", event.provider, event.message)
            for caller, inbox in self.inboxes.items():
                if not isinstance(event, CallerEvent) or event.caller == caller:
                    inbox.append(event)
