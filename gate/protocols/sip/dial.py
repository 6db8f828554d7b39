"""Whom to call and how, from a `sip:` address and the scenario's options. Bad input raises ValueError."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from sipmessage import URI, Parameters

from gate.model.errors import suggestion
from gate.protocols.base import Config, text_option
from player.rtp import CODECS

TRANSPORTS = ("udp", "tcp", "tls")
_ALIASES = {"ulaw": "pcmu", "mulaw": "pcmu", "g711u": "pcmu", "alaw": "pcma", "g711a": "pcma"}


def parse_uri(text: str) -> URI:
    """Read an address, without any `?NAME=VALUE` headers. Messages never quote it, since it may hold a password."""
    scheme, _, rest = text.strip().partition(":")
    login, at, place = rest.partition("?")[0].rpartition("@")
    try:
        uri = URI.parse(f"{scheme.lower()}:{login.replace('#', '%23')}{at}{place}")
    except ValueError:
        uri = None
    if (
        uri is None
        or uri.scheme == "tel"
        or rest.startswith("/")
        or not (uri.port is None or 0 < uri.port < 1 << 16)
    ):
        raise ValueError(
            "this is not a SIP address. Write sip:USER@HOST, with :PORT and ;transport=tcp if needed"
        )
    transport_of(uri)
    return uri


def parse_address(url: str) -> tuple[URI, dict[str, str]]:
    """Read the agent's address. Its `?NAME=VALUE` pairs are headers, as in RFC 3261."""
    pairs = (pair.partition("=") for pair in url.partition("?")[2].split("&") if pair)
    headers = {unquote(name): unquote(value) for name, _, value in pairs}
    if not all(re.fullmatch(r"[\w.-]+", name, re.A) and text.isprintable() for name, text in headers.items()):
        raise ValueError("what follows `?` in a SIP address must be headers: NAME=VALUE&NAME=VALUE")
    return parse_uri(url), headers


def transport_of(uri: URI) -> str | None:
    """Return the transport that an address demands, if any."""
    named = next(
        ((value or "").lower() for key, value in uri.parameters.items() if key.lower() == "transport"), None
    )
    if named not in (None, *TRANSPORTS) or (uri.scheme, named) == ("sips", "udp"):
        raise ValueError("`;transport=` must be udp, tcp or tls, and a sips: address cannot use udp")
    return "tls" if uri.scheme == "sips" else named


@dataclass(frozen=True)
class Options:
    """What `agent.options` says about a SIP call."""

    user: str
    password: str = field(repr=False)
    caller: str  # `from`: a number, a name or a whole address
    proxy: URI | None
    codecs: tuple[str, ...]
    srtp: bool | None  # None: offered over TLS, and not insisted on
    address: str  # ours, as the far end can reach it
    rtp_ports: range | None

    @classmethod
    def read(cls, config: Config) -> "Options":
        """Check the options, and register the password as a secret."""
        given = config.options
        texts = {
            name: _text(config, name)
            for name in ("user", "password", "from", "proxy", "address", "rtp_ports")
        }
        config.secrets.add(texts["password"])
        if not isinstance(srtp := given.get("srtp"), bool | None):
            raise ValueError("`options.srtp` must be true or false")
        try:
            address = str(ipaddress.ip_address(texts["address"])) if texts["address"] else ""
        except ValueError:
            raise ValueError(
                "`options.address` must be the IP address at which the agent can reach us"
            ) from None
        caller, proxy = texts["from"], texts["proxy"]
        return cls(
            texts["user"],
            texts["password"],
            str(replace(_option_uri("from", caller), password=None)) if "@" in caller else caller,
            _option_uri("proxy", proxy) if proxy else None,
            _codecs(given.get("codecs", list(CODECS))),
            srtp,
            address,
            _ports(texts["rtp_ports"]),
        )


@dataclass(frozen=True)
class Dial:
    """One call's addresses and credentials."""

    options: Options
    uri: URI  # without its password
    user: str
    password: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, url: str, headers: Mapping[str, str], options: Options) -> "Dial":
        """Join an address and its headers with the options."""
        uri, in_url = parse_address(url)
        user = options.user or (uri.password and uri.user) or ""
        password = options.password or uri.password or ""
        return cls(options, replace(uri, password=None), user, password, {**in_url, **headers})

    @property
    def next_hop(self) -> URI:
        """Where the INVITE is sent."""
        return self.options.proxy or self.uri

    @property
    def transport(self) -> str | None:
        """The transport that the addresses demand, if any."""
        return "tls" if self.uri.scheme == "sips" else transport_of(self.next_hop) or transport_of(self.uri)

    @property
    def callee(self) -> str:
        """The address in the To header, which may not say how it is reached."""
        kept = {name: value for name, value in self.uri.parameters.items() if name.lower() != "transport"}
        return str(replace(self.uri, port=None, parameters=Parameters(**kept)))

    @property
    def caller(self) -> str:
        """The address in the From header. Its host is the agent's, since servers look an account up by it."""
        if "@" in self.options.caller:
            return self.options.caller
        return str(URI(self.uri.scheme, self.uri.host, self.options.caller or self.user or "playgate"))


def _text(config: Config, name: str) -> str:
    if type(value := config.options.get(name)) is int and name != "password":  # YAML drops a leading zero
        return f"+{value}" if name == "from" and len(str(value)) > 10 else str(value)  # and a plus
    if not (text := text_option(config, name, "")).isprintable():
        raise ValueError(f"`options.{name}` must be one line")
    return text


def _option_uri(name: str, text: str) -> URI:
    try:
        return parse_uri(text if re.match(r"sips?:(?!\d+(;|$))", text, re.I) else f"sip:{text}")
    except ValueError as error:
        raise ValueError(f"`options.{name}`: {error}") from None


def _codecs(written: object) -> tuple[str, ...]:
    text = " ".join(map(str, written)) if isinstance(written, list) else str(written)
    words = [re.sub(r"[.-]", "", word) for word in re.findall(r"[^,\s]+", text.lower())]
    names = [_ALIASES.get(word, word) for word in words]
    for name in names or [""]:
        if name not in CODECS:
            raise ValueError(f"`options.codecs`: there is no codec {name!r}. {suggestion(name, CODECS)}")
    return tuple(dict.fromkeys(names))


def _ports(text: str) -> range | None:
    if not text:
        return None
    found = re.fullmatch(r"(\d{1,5})(?: *- *(\d{1,5}))?", text, re.A)
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 1 << 16:
        raise ValueError("`options.rtp_ports` must be a port or a range of them, such as 40000-40100")
    return range(int(found[1]), int(found[2] or found[1]) + 1, 2)  # the port above each is left for RTCP
