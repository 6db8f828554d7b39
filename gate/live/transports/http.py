"""HTTP for dialling: one client that knows proxies and redirects, and puts each failure in plain words."""

import asyncio
import contextlib
import errno
import ssl
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from gate.live.json_path import text_at
from gate.live.transports.tls import client_context
from gate.model import ceilings
from gate.model.wire import Unreachable
from gate.protocols.base import Address, Request, Response
from gate.protocols.credentials import is_loopback, is_secure, same_server, sent_url

DIAL_S = 15.0
MAX_BODY_BYTES = 1 << 20
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_REMEDIES = {
    401: "it wants other credentials. Check {check}",
    402: "the account is out of credit",
    403: "it does not let these credentials in. Check {check}",
    404: "nothing is served at that path",
    429: "the account is over its rate limit",
}
# Where services put the cause in the JSON of a refusal.
_CAUSE_PATHS = ("error.message", "detail.message", "message", "message.0", "err_msg", "detail", "error")
_CAUSE_CHARS = 300
_CAUSE_S = 1.0
_T = TypeVar("_T")


class Refused(Unreachable):
    """The server answered with a status that is no success."""

    def __init__(self, status: int, answer: str, location: str | None) -> None:
        super().__init__(answer)
        self.status = status
        self.location = location


class Http:
    """The HTTP client of one call. Its methods raise Unreachable."""

    def __init__(self, ca_file: str | None) -> None:
        self.response_headers: Mapping[str, str] = {}  # of the latest response
        self.client = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=DIAL_S), middlewares=(self._watch,)
        )
        self._ca_file = ca_file

    async def post(self, request: Request) -> Response:
        """Make a request, whatever its method."""
        return await self._following(request, self._fetch)

    async def get(self, address: Address) -> Response:
        """Fetch what is at an address."""
        return await self.post(Request(address, method="GET"))

    async def websocket(
        self, address: Address, *, autoclose: bool = False, redirects: bool = True
    ) -> aiohttp.ClientWebSocketResponse:
        """Open a WebSocket."""

        async def connect(request: Request) -> aiohttp.ClientWebSocketResponse:
            socket: aiohttp.ClientWebSocketResponse = await self.client.ws_connect(
                **self._arguments(request),
                protocols=address.subprotocols,
                max_msg_size=ceilings.MESSAGE_BYTES,
                autoclose=autoclose,
            )
            return socket

        return await self._following(Request(address, method="GET"), connect, redirects=redirects)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return client_context(self._ca_file)

    def _arguments(self, request: Request) -> dict[str, Any]:
        address = request.address
        url, headers = sent_url(address.url), dict(address.headers)
        if address.sign:
            headers |= address.sign(url, request.body)
        if request.content_type:
            headers["Content-Type"] = request.content_type
        # `encoded` keeps yarl from rewriting the URL, which a signature may cover.
        target = URL(url, encoded=True)
        if not url.isascii():
            target = target.with_host(target.host or "")
        tls = self._tls if is_secure(url) else True
        return {"url": target, "headers": headers, "proxy": proxy_for(url), "ssl": tls}

    async def _following(
        self, request: Request, attempt: Callable[[Request], Awaitable[_T]], *, redirects: bool = True
    ) -> _T:
        """Follow redirects within one server. Another must not get the headers' secrets."""
        for _ in range(_MOST_REDIRECTS + 1):
            address = request.address
            with dialling(address.url):
                try:
                    return await attempt(request)
                except Refused as refused:
                    if not (redirects and refused.status in _REDIRECTS and refused.location):
                        raise _with_remedy(refused, address) from None
                    request = _redirected(request, refused, refused.location)
        raise Unreachable(f"{_host(request.address.url)} redirects again and again. Give the final address")

    async def _watch(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await handler(request)
        self.response_headers = response.headers
        if response.status < 300:
            return response
        answer = f"{_host(str(request.url))} answered {response.status} {response.reason or ''}".strip()
        with contextlib.closing(response):
            cause = await _cause(response) if response.status >= 400 else ""
        if cause and response.reason not in cause.split(": ", 1)[-1:]:  # not the status line over again
            answer += f' ("{cause}")'
        raise Refused(response.status, answer, response.headers.get("Location"))

    async def _fetch(self, request: Request) -> Response:
        arguments = self._arguments(request)
        async with self.client.request(request.method, data=request.body or None, **arguments) as response:
            body = await _read(response)
        if len(body) > MAX_BODY_BYTES:
            raise Unreachable(f"{_host(request.address.url)} answered with over {MAX_BODY_BYTES >> 20} MiB")
        answer = Response(body)
        answer.content_type = response.content_type if "Content-Type" in response.headers else ""
        return answer


def proxy_for(url: str) -> str | None:
    """Find the proxy that the environment or the system names for an address. Loopback never has one."""
    # aiohttp's own `trust_env` looks for WSS_PROXY, which nobody sets, and reads ~/.netrc.
    if is_loopback(urlsplit(url).hostname):
        return None
    proxy = getproxies().get("https" if is_secure(url) else "http")
    if not proxy or proxy_bypass(_host(url)):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise Unreachable(f"the proxy {_host(proxy)} is not an HTTP proxy. Check HTTPS_PROXY and NO_PROXY")
    return proxy


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) <= MAX_BODY_BYTES and (more := await response.content.readany()):
        body += more
    return body


async def _cause(response: aiohttp.ClientResponse) -> str:
    """Read what the body of a refusal gives as the cause."""
    try:
        text = (await asyncio.wait_for(_read(response), _CAUSE_S)).decode(errors="replace")
    except (TimeoutError, aiohttp.ClientError):
        return ""
    plain = text if response.content_type == "text/plain" else ""
    cause = " ".join(next(filter(None, (text_at(text, path) for path in _CAUSE_PATHS)), plain).split())
    # Cut between words, so that no half of a secret is left that could not be blanked.
    return cause if len(cause) <= _CAUSE_CHARS else cause[:_CAUSE_CHARS].rpartition(" ")[0]


def _with_remedy(refused: Refused, address: Address) -> Refused:
    if remedy := _REMEDIES.get(refused.status):
        return Refused(refused.status, f"{refused}: {remedy.format(check=address.check)}", None)
    return refused


def _redirected(request: Request, refused: Refused, location: str) -> Request:
    old = urlsplit(request.address.url)
    new = urlsplit(urljoin(request.address.url, location))
    if not same_server(old.geturl(), new.geturl()):
        where = f"{new.scheme}://{_host(new.geturl())}"
        raise Unreachable(f"{refused}: it redirects to another server, {where}. Give the final address")
    address = replace(request.address, url=new._replace(scheme=old.scheme, netloc=old.netloc).geturl())
    # As browsers do, only 307 and 308 repeat a POST.
    if refused.status in (307, 308) or request.method != "POST":
        return replace(request, address=address)
    return Request(address, method="GET")


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


@contextlib.contextmanager
def dialling(url: str) -> Iterator[None]:
    """Turn a failure to connect into Unreachable. The library's own messages would quote the URL's query."""
    host = _host(url)
    try:
        yield
    except aiohttp.ClientConnectorCertificateError as error:
        cause = getattr(error.certificate_error, "verify_message", "it did not verify")
        raise Unreachable(
            f"the certificate of {host} is not trusted ({cause}). For a private CA, set `agent.ca_file`"
        ) from None
    except aiohttp.ClientSSLError:
        raise Unreachable(f"the TLS handshake with {host} failed. Does it serve TLS on that port?") from None
    except aiohttp.ClientProxyConnectionError as error:
        raise Unreachable(
            f"the proxy {error.host}:{error.port} cannot be reached. Check HTTPS_PROXY and NO_PROXY"
        ) from None
    except aiohttp.ClientHttpProxyError as error:
        raise Unreachable(
            f"the proxy answered {error.status} when asked for {host}. Check HTTPS_PROXY and NO_PROXY"
        ) from None
    except aiohttp.ClientConnectorDNSError as error:
        raise Unreachable(f"the name {error.host} does not resolve") from None
    except aiohttp.ClientConnectorError as error:
        # With several addresses for one name, the error has only their messages.
        refused = isinstance(error.os_error, ConnectionRefusedError) or (
            f"Errno {errno.ECONNREFUSED}]" in str(error.os_error)
        )
        cause = "was refused. Is the agent running?" if refused else f"failed: {error.strerror}"
        raise Unreachable(f"the connection to {host} {cause}") from None
    except aiohttp.WSServerHandshakeError as error:
        raise Unreachable(f"{host} answered {error.status}, and opened no WebSocket there") from None
    except TimeoutError:
        raise Unreachable(f"{host} did not answer within {DIAL_S:.0f} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Unreachable(f"the connection to {host} broke while dialling ({type(error).__name__})") from None
