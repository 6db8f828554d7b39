"""A scenario and the command's options, checked and made ready: after this, only the call can go wrong."""

import re
import shlex
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from gate.config import page as browser
from gate.config import scenario as file
from gate.config.caller_lines import find_file, prepare_background, prepare_line
from gate.config.limits import read_limits
from gate.config.overrides import Overrides
from gate.config.yaml_reader import Place, YamlReader
from gate.model.errors import InputError, suggestion
from gate.model.page import SOUND_ONLY
from gate.model.redaction import Secrets
from gate.model.settings import MEDIA, Echo, Settings
from gate.model.wire import MAX_RATE
from gate.protocols import Config, Protocol, find_protocol
from gate.protocols.credentials import is_address, is_header
from gate.sound import whisper
from netem import Profile, ProfileError, load_profile
from player.codecs import Samples
from player.completion import BLIND_QUIET_MS, CONDITIONS, QUIET_MS
from player.rules import Rule

DEMO = Path(__file__).parents[1] / "demo" / "demo.yaml"
_OPUS_BPS = (52_000.0, 52_000.0)  # 32 kbit/s, and the headers of 50 packets a second
_REFERENCE_PROTOCOLS = ("realtime", "twilio", "pcm")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Plan:
    """One call. Only `settings` is free of secrets."""

    path: Path
    settings: Settings
    profile: Profile
    overrides: Overrides = field(repr=False)  # with this call's profile alone
    scenario: file.Scenario = field(repr=False)
    url: str | None = field(repr=False)  # None for the reference agent
    line_audio: list[tuple[Samples, int]] = field(repr=False)
    secrets: Secrets = field(repr=False)
    ca_file: str | None = None
    background: tuple[Samples, int] | None = field(default=None, repr=False)

    @property
    def command(self) -> str:
        """The command that repeats this call."""
        given, blank = self.overrides, self.secrets.blank
        options = {
            "--agent": given.agent and self.settings.agent,
            "--protocol": given.protocol,
            "--build": given.build and blank(given.build),
            "--profile": blank(given.profiles[0]) if given.profiles else None,
            "--seed": str(self.settings.seed),
            "--player": given.player,
            "--completion": given.completion,
            "--parallel": str(self.settings.parallel) if self.settings.parallel > 1 else None,
            "--device": None if given.device == "null" else given.device,
        }
        words = [word for option, value in options.items() if value for word in (option, value)]
        return shlex.join(["playgate", "run", *([] if self.path == DEMO else [str(self.path)]), *words])

    @property
    def tools(self) -> dict[str, file.Tool]:
        """The tools that the gate answers, by name."""
        return self.scenario.tools

    @property
    def stamp_path(self) -> str | None:
        """The path to the build stamp in the agent's JSON messages, if it is there."""
        source = self.scenario.agent.build_from
        return source.message if source else None

    def keys(self, line: int) -> str:
        """The keys that a line presses. They may be a PIN, so they are not among the settings."""
        return self.scenario.lines[line - 1].keys

    def protocol(self) -> Protocol:
        """Make a fresh protocol object for this call."""
        return _protocol_kind(self.scenario, self.settings.protocol)(
            _config(self.scenario, self.secrets, rtp=self.settings.media.rtp)
        )

    def changed(self, **settings: Any) -> "Plan":
        """Make the same plan with other settings."""
        return replace(self, settings=msgspec.structs.replace(self.settings, **settings))


def make_plans(path: Path, overrides: Overrides) -> list[Plan]:
    """Read and check a scenario, and make a plan for each of its profiles."""
    secrets = Secrets()
    reader = YamlReader(path, secrets)
    scenario = reader.read(file.Scenario)
    agent = scenario.agent
    url = overrides.agent or agent.url
    planner = _Planner(reader, overrides)
    page = scenario.client and browser.plan_page(scenario, overrides, reader, secrets)
    planner.check_addresses(scenario, url, secrets)
    shown_url = url
    if connect := agent.connect:
        if scenario.client:
            raise reader.error(("agent", "connect"), "a page connects by itself. Drop `connect`, or `client`")
        shown_url = url or connect.endpoint
        url = planner.check("", lambda: connect.check(url, secrets), ("agent", "connect"))
    name, protocol, transport = planner.protocol(scenario, url, secrets)
    media = MEDIA[transport]
    if not scenario.lines and scenario.greeting not in ("required", "request", "forbidden"):
        raise reader.error(("lines",), "there is nothing to test. Add a line, or set `greeting: required`")
    player = (
        (overrides.player or scenario.player or ("jitter" if media.rtp else protocol.player)).strip().lower()
    )
    planner.check("player", lambda: check_player(player, rtp=media.rtp))
    completion = planner.check("completion", lambda: _completion(overrides.completion or scenario.completion))
    limits = read_limits(scenario.limits, lambda key, problem: reader.error(("limits", key), problem))
    profiles = planner.profiles(scenario)
    lines = [
        prepare_line(line, scenario.voice, reader, ("lines", index), secrets)
        for index, line in enumerate(scenario.lines)
    ]
    if dialled := url:
        planner.check("", lambda: protocol.check_url(dialled), ("agent",))
    planner.check_lines(scenario, name, protocol)
    echo = file.Echo() if scenario.echo is True else scenario.echo or None
    build = overrides.build or agent.build
    settings = Settings(
        # The file's name is saved anyway, in the command that repeats the call.
        scenario=secrets.blank(scenario.name) if scenario.name else path.stem,
        agent=secrets.blank_url(shown_url) if shown_url else "the reference agent",
        reference=url is None,
        protocol=name,
        transport=transport,
        media=media,
        signals=sorted(protocol.signals),
        handshake=protocol.handshake,
        wire_bps=_OPUS_BPS if media.rtp and protocol.data_channel else protocol.wire_bps,
        drops_queue_at_close=protocol.drops_queue_at_close,
        seed=scenario.seed if overrides.seed is None else overrides.seed,
        player=player,
        completion=completion,
        quiet_ms=QUIET_MS,
        blind_quiet_ms=BLIND_QUIET_MS,
        device=overrides.device,
        greeting=scenario.greeting,
        timeout_ms=float(scenario.timeout),
        speech_level_dbfs=None if scenario.speech_level is None else float(scenario.speech_level),
        labels="net" if scenario.speech_level is None else "level",
        tool_delays_ms={name: float(tool.delay) for name, tool in scenario.tools.items()},
        words=planner.check("words", lambda: _whisper_model(scenario.words, path.parent)),
        silent_tools=[name for name, tool in scenario.tools.items() if tool.silent],
        lines=[line for line, _ in lines],
        limits=limits,
        echo=Echo(float(echo.level), float(echo.delay)) if echo else None,
        caller_snr_db=float(scenario.caller.snr) if scenario.caller else None,
        expected_build=build and secrets.blank(build.strip()),
    )
    if scenario.client and page:
        settings = browser.as_page_call(settings, page, scenario.client)
    audio, ca_file = [sound for _, sound in lines], planner.ca_file(agent.ca_file)
    background = prepare_background(scenario.caller, audio, reader) if scenario.caller else None
    plans = []
    for spec, profile in profiles:
        own = replace(overrides, profiles=(spec,) if overrides.profiles or len(profiles) > 1 else ())
        shown = secrets.blank(profile.name)
        plan = Plan(path, settings, profile, own, scenario, url, audio, secrets, ca_file, background)
        plans.append(plan.changed(profile=shown, link=profile.to_dict() | {"name": shown}))
    return plans


def check_player(name: str, *, rtp: bool) -> None:
    """Raise ValueError if there is no such player for this sort of call."""
    if Rule.parse(name).kind == "jitter" and not rtp:
        raise ValueError("`jitter` plays RTP only, as over WebRTC. Choose content, fixed:LEAD or immediate")


def _whisper_model(written: bool | str, base: Path) -> str | None:
    """Fetch the model now, so that a wrong name is an error before any call is placed."""
    if not written:
        return None
    name = whisper.DEFAULT_MODEL if written is True else written
    name = str(folder.resolve()) if (folder := find_file(base, name)).is_dir() else name
    whisper.model_folder(name)
    return name


def _completion(written: str | list[str] | None) -> list[str]:
    if written is None:
        return list(CONDITIONS)
    names = re.findall(r"[^,;\s]+", (written if isinstance(written, str) else ",".join(written)).lower())
    for name in names or [""]:
        if name not in CONDITIONS:
            raise ValueError(f"{name!r} is not a completion condition. {suggestion(name, CONDITIONS)}")
    return [name for name in CONDITIONS if name in names]


def _protocol_kind(scenario: file.Scenario, name: str) -> type[Protocol]:
    return browser.Unread if scenario.client and name == SOUND_ONLY else find_protocol(name)


def _config(scenario: file.Scenario, secrets: Secrets, *, rtp: bool) -> Config:
    agent = scenario.agent
    return Config(
        agent.session,
        agent.rate,
        agent.options,
        scenario.greeting == "request",
        rtp,
        secrets=secrets,
        fetches_token=bool(agent.connect and agent.connect.token),
    )


def _is_sip(url: str | None) -> bool:
    return (url or "").lower().startswith(("sip:", "sips:"))


def _check_agent_url(url: str) -> None:
    if _is_sip(url):
        from gate.protocols.sip.dial import parse_address

        parse_address(url)
    else:
        _check_url(url, ("ws", "wss", "http", "https"), or_else=", or a sip: address")


def _check_url(url: str, schemes: tuple[str, ...], or_else: str = "") -> None:
    if not is_address(url, schemes):
        starts = ", ".join(f"{scheme}://" for scheme in schemes)
        raise ValueError(
            f"this is not an address to dial. Give a host, a valid port if any, and one of {starts}{or_else}"
        )


@dataclass
class _Planner:
    """Checks that blame the option if one was given, and else the scenario's line."""

    reader: YamlReader
    overrides: Overrides

    def check(self, key: str, action: Callable[[], _T], place: Place = ()) -> _T:
        """Return what `action` gives. `key` is the option to blame, and the default `place`."""
        try:
            return action()
        except (ValueError, InputError, ProfileError) as error:
            if getattr(self.overrides, key, None):
                raise InputError(f"--{key.removesuffix('s')}: {error}") from None
            raise self.reader.error(place or (key,), str(error)) from None

    def check_addresses(self, scenario: file.Scenario, url: str | None, secrets: Secrets) -> None:
        agent, error = scenario.agent, self.reader.error
        secrets.add_headers(agent.headers)
        if url is not None:
            self.check("agent", lambda: _check_agent_url(url), ("agent", "url"))
            secrets.add_url(url)
        for name, value in agent.headers.items():
            if not is_header(name, value):
                raise error(("agent", "headers", name), "a header is a one-word name and a one-line value")
        if (agent.url or agent.connect) and agent.reference:
            raise error(
                ("agent", "reference"), "these options are for the reference agent. Drop them, or `url`"
            )
        if agent.rate is not None and not 4000 <= agent.rate <= MAX_RATE:
            raise error(("agent", "rate"), f"{agent.rate} is no sample rate. Give it in Hz, such as 16000")
        if source := agent.build_from:
            if sum(map(bool, (source.header, source.message, source.url))) != 1:
                raise error(("agent", "build_from"), "give exactly one of `header`, `message` and `url`")
            if stamp_url := source.url:
                self.check(
                    "", lambda: _check_url(stamp_url, ("http", "https")), ("agent", "build_from", "url")
                )
                secrets.add_url(stamp_url)
        for index, server in enumerate(agent.ice_servers):
            secrets.add(server.credential or "")
            if not re.match(r"(stun|turns?):[^/\s]", server.url):
                raise error(
                    ("agent", "ice_servers", index), "`url` must look like stun:HOST or turn:HOST:PORT"
                )

    def protocol(
        self, scenario: file.Scenario, url: str | None, secrets: Secrets
    ) -> tuple[str, Protocol, str]:
        agent, place = scenario.agent, ("agent", "protocol")
        last_word = urlsplit(url or "").path.rstrip("/").rpartition("/")[2]
        guess = last_word if last_word in _REFERENCE_PROTOCOLS else "sip" if _is_sip(url) else "realtime"
        if scenario.client and not browser.is_reference(scenario.client):
            guess = SOUND_ONLY
        name = (self.overrides.protocol or agent.protocol or guess).strip().lower()
        kind = self.check("protocol", lambda: _protocol_kind(scenario, name), place)
        for option in agent.options:
            if option not in kind.option_names:
                problem = f"`{name}` has no such option. {suggestion(option, kind.option_names)}"
                raise self.reader.error(("agent", "options", option), problem)
        if url is None and name not in _REFERENCE_PROTOCOLS and not scenario.client:
            raise self.reader.error(
                place, f"the reference agent does not speak `{name}`. Give `url` or --agent"
            )
        try:
            transport = kind.transport(url) if url else "websocket"
            if _is_sip(url) and transport != "sip":
                raise ValueError("cannot call a SIP address. Set the protocol to `sip`")
        except ValueError as error:
            raise self.reader.error(place, f"`{name}` {error}") from None
        config = _config(scenario, secrets, rtp=MEDIA[transport].rtp)
        return name, self.check("", lambda: kind(config), ("agent",)), transport

    def check_lines(self, scenario: file.Scenario, name: str, protocol: Protocol) -> None:
        for index, line in enumerate(scenario.lines):
            if line.dtmf and not protocol.sends_dtmf:
                raise self.reader.error(("lines", index, "dtmf"), f"`{name}` carries no key presses")
            if isinstance(line.expect, file.Expect) and line.expect.speaker and not protocol.names_speakers:
                raise self.reader.error(("lines", index, "expect"), f"replies on `{name}` name no speaker")

    def profiles(self, scenario: file.Scenario) -> list[tuple[str, Profile]]:
        written = [scenario.profile] if isinstance(scenario.profile, str) else scenario.profile or ["clean"]
        base = None if self.overrides.profiles else self.reader.path.parent
        return [
            (spec, self.check("profiles", partial(load_profile, spec, base), ("profile",)))
            for spec in self.overrides.profiles or written
        ]

    def ca_file(self, written: str | None) -> str | None:
        if written is None:
            return None
        path = find_file(self.reader.path.parent, written)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError as error:
            problem = "it holds no certificate in PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise self.reader.error(("agent", "ca_file"), f"cannot use {written}: {problem}") from None
        return str(path)
