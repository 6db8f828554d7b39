"""`agent.connect`: one request before each dial, whose JSON reply gives the address and the token."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from gate.model.redaction import Secrets
from gate.protocols.credentials import checked_url, credentials_in, is_header, is_secure


class Connect(Struct, forbid_unknown_fields=True):
    """A request that starts the call, as your app's own client makes it. Give `post` or `get`."""

    post: Annotated[str | None, Meta(description="The address to post `body` to")] = None
    get: Annotated[str | None, Meta(description="The address to fetch")] = None
    headers: Annotated[dict[str, str], Meta(description="For this request alone")] = {}
    body: Annotated[Any, Meta(description="Sent as JSON")] = None
    url: Annotated[str | None, Meta(description="A dotted path to the agent's address in the reply")] = None
    token: Annotated[str | None, Meta(description="A dotted path to the token in the reply")] = None
    token_header: Annotated[str | None, Meta(description="Send the bare token in this header")] = None
    token_query: Annotated[str | None, Meta(description="Send the token as this query parameter")] = None

    @property
    def endpoint(self) -> str:
        """The address of the request."""
        return self.post or self.get or ""

    def check(self, agent_url: str | None, secrets: Secrets) -> str:
        """Note the secrets, and return an address of the kind that will be dialled. ValueError names a mistake."""
        if bool(self.post) == bool(self.get):
            raise ValueError("give exactly one of `post` and `get`")
        try:
            checked_url("", self.endpoint, "http")
        except ValueError as error:
            raise ValueError(f"`{'post' if self.post else 'get'}` is {error}") from None
        secrets.add_url(self.endpoint)
        secrets.add_headers(self.headers)
        for value in credentials_in(self.body):
            secrets.add(value)
        if self.get and self.body is not None:
            raise ValueError("a `body` goes with `post`, and not with `get`")
        if "://" in (self.url or ""):
            raise ValueError(
                "`url` is where the address is in the reply, such as wsUrl. A fixed one is `agent.url`"
            )
        if not (self.url or agent_url):
            raise ValueError("give `url`, the path to the agent's address in the reply, or else `agent.url`")
        if (self.token_header or self.token_query) and not self.token:
            raise ValueError("give `token`, the path to the token in the reply")
        if self.token_header and self.token_query:
            raise ValueError("give only one of `token_header` and `token_query`")
        for name, value in (*self.headers.items(), (self.token_header or "Authorization", "")):
            if not is_header(name, value):
                raise ValueError(f"{name!r}: a header is a one-word name and a one-line value")
        # With no `agent.url` to say otherwise, the reply names a WebSocket.
        scheme = "wss" if is_secure(self.endpoint) else "ws"
        return agent_url or urlsplit(self.endpoint)._replace(scheme=scheme).geturl()
