"""HTTP for dialling: one client, and each way of failing put in plain words."""

import contextlib
import errno
import ssl
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

import aiohttp

from gate.model.wire import Unreachable
from gate.protocols.base import Address, Request

DIAL_S = 15.0
MAX_BODY_BYTES = 1 << 20
_REMEDIES = {
    401: "it wants other credentials. Check `agent.headers`",
    403: "it does not let these credentials in. Check `agent.headers`",
    404: "nothing is served at that path",
    429: "the account is over its rate limit",
}


class Http:
    def __init__(self, ca_file: str | None) -> None:
        self.response_headers: Mapping[str, str] = {}  # of the latest response
        tls: ssl.SSLContext | bool = True
        if ca_file:
            tls = ssl.create_default_context()
            tls.load_verify_locations(ca_file)
        self.client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(total=DIAL_S),
            middlewares=(self._watch,),
        )

    async def _watch(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await handler(request)
        self.response_headers = response.headers
        if response.status >= 300:
            response.close()
            # A redirect is not followed, since it would take the headers' secrets to another address.
            moved = "it redirects. Give the final address" if response.status < 400 else None
            remedy = _REMEDIES.get(response.status, moved)
            answer = f"{_host(str(request.url))} answered {response.status} {response.reason or ''}".strip()
            raise Unreachable(f"{answer}: {remedy}" if remedy else answer)
        return response

    async def post(self, request: Request) -> bytes:
        if request.method == "GET":
            return await self.get(request.address)
        headers = {**request.address.headers, "Content-Type": request.content_type}
        return await self._fetch("POST", Address(request.address.url, headers), request.body)

    async def get(self, address: Address) -> bytes:
        return await self._fetch("GET", address, None)

    async def _fetch(self, method: str, address: Address, data: bytes | None) -> bytes:
        with dialling(address.url):
            async with self.client.request(
                method, address.url, headers=address.headers, data=data
            ) as response:
                body = b""
                while len(body) <= MAX_BODY_BYTES and (more := await response.content.readany()):
                    body += more
        if len(body) > MAX_BODY_BYTES:
            raise Unreachable(f"{_host(address.url)} answered with over {MAX_BODY_BYTES >> 20} MiB")
        return body


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


@contextlib.contextmanager
def dialling(url: str) -> Iterator[None]:
    """The library's own messages are not passed on whole: they quote the URL, query and all."""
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
    except aiohttp.ClientConnectorDNSError:
        raise Unreachable(f"the name {host} does not resolve") from None
    except aiohttp.ClientConnectorError as error:
        refused = error.errno == errno.ECONNREFUSED or "111" in str(error.os_error)
        cause = "was refused. Is the agent running?" if refused else f"failed: {error.strerror}"
        raise Unreachable(f"the connection to {host} {cause}") from None
    except aiohttp.WSServerHandshakeError as error:
        raise Unreachable(f"{host} answered {error.status}, and opened no WebSocket there") from None
    except TimeoutError:
        raise Unreachable(f"{host} did not answer within {DIAL_S:.0f} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Unreachable(f"the connection to {host} broke while dialling ({type(error).__name__})") from None
