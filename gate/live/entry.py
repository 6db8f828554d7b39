"""What is asked over HTTP around a call: the app's own way in before it, and its end at the service after."""

import asyncio
from dataclasses import replace
from urllib.parse import urlencode, urljoin, urlsplit

import msgspec

from gate.config.connect import Connect
from gate.live.json_path import text_at
from gate.model.wire import Unreachable
from gate.protocols.base import Address, Post, Protocol, Request, with_header
from gate.protocols.credentials import is_header, issued_url, same_server

# How long a hang-up waits for the service. Ctrl-C waits for it too.
_END_S = 3.0


class Entry:
    """Finds where to dial, and sees to it that a call which was created is ended."""

    def __init__(self, protocol: Protocol, connect: Connect | None, post: Post) -> None:
        self._protocol = protocol
        self._connect = connect
        self._post = post
        self._creation: asyncio.Task[Address] | None = None

    async def enter(self, address: Address) -> Address:
        """Return the address for the transport. May raise Unreachable."""
        if self._connect:
            address = await self._ask(self._connect, address)
        # Shielded: the service may create the call though we stop waiting, and only its answer lets us end it.
        self._creation = asyncio.create_task(self._protocol.create_call(address, self._post))
        return await asyncio.shield(self._creation)

    async def leave(self) -> str | None:
        """End the call at the service. Return a warning if that failed."""
        if self._creation is None:
            return None
        try:
            async with asyncio.timeout(_END_S):
                await asyncio.gather(self._creation, return_exceptions=True)
                await self._protocol.end_call(self._post)
        except (Unreachable, TimeoutError) as error:
            cause = str(error) or f"it did not answer within {_END_S:.0f} s"
            return self._protocol.config.secrets.blank(f"the call may still be open at the service: {cause}")
        return None

    async def _ask(self, connect: Connect, address: Address) -> Address:
        # The agent's headers go only to the server that the user wrote them for.
        own = address.headers if same_server(address.url, connect.endpoint) else {}
        asked = Address(connect.endpoint, own, check="`agent.connect.headers`")
        for name, value in connect.headers.items():
            asked = with_header(asked, name, value.strip())
        request = Request(asked, method="GET")
        if connect.post:
            request = Request(asked, msgspec.json.encode(connect.body or {}), "application/json")
        reply = (await self._post(request)).decode("utf-8-sig", "replace")
        if connect.url:
            address = self._moved(address, connect, _value(reply, connect.url, "url"))
        if connect.token:
            address = self._with_token(address, connect, _value(reply, connect.token, "token"))
        return replace(address, check="what `agent.connect` hands out, and how the token is sent")

    def _moved(self, address: Address, connect: Connect, given: str) -> Address:
        protocol = self._protocol
        given = urljoin(address.url, given) if given.startswith("/") else given
        kind = "http" if given.lower().startswith("http") else "ws"
        url = issued_url(connect.endpoint, given, connect.url or "", protocol.config.secrets, kind)
        if not _same_transport(protocol, url, address.url):
            raise Unreachable(
                f"`agent.connect` gave a {urlsplit(url).scheme}:// address, and the call was planned for "
                f"{urlsplit(address.url).scheme}://. Set `agent.url` to an address of the kind that it gives"
            )
        return Address(url, address.headers if same_server(address.url, url) else {})

    def _with_token(self, address: Address, connect: Connect, token: str) -> Address:
        self._protocol.config.secrets.add(token)
        if not is_header("Authorization", token):
            raise Unreachable("the token that `agent.connect` fetched is not one line of text")
        if connect.token_header:
            return with_header(address, connect.token_header, token)
        if connect.token_query:
            parts = urlsplit(address.url)
            query = "&".join(filter(None, (parts.query, urlencode({connect.token_query: token}))))
            return replace(address, url=parts._replace(query=query).geturl())
        return self._protocol.with_token(address, token)


def _same_transport(protocol: Protocol, url: str, planned: str) -> bool:
    try:
        return protocol.transport(url) == protocol.transport(planned)
    except ValueError:
        return False


def _value(reply: str, path: str, key: str) -> str:
    if value := (text_at(reply, path) or "").strip():
        return value
    try:
        names = ", ".join(list(msgspec.json.decode(reply, type=dict[str, object]))[:20])
        found = f"Its keys are: {names}" if names else "It is empty"
    except (ValueError, RecursionError):
        found = "It is no JSON object"
    raise Unreachable(f"the reply to `agent.connect` holds no text at `{path}` (`connect.{key}`). {found}")
