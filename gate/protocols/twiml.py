"""Reads the TwiML with which a voice webhook answers."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

_TYPES = ("text/xml", "application/xml", "text/html")


def find_stream(document: bytes, content_type: str) -> tuple[str, dict[str, str]]:
    """Find the address and parameters of its `<Connect><Stream>`. ValueError says what it holds instead."""
    if content_type and content_type not in _TYPES:
        fate = "reads aloud before it hangs up" if content_type == "text/plain" else "does not take for TwiML"
        raise ValueError(f"{content_type}, which Twilio {fate}. Serve TwiML as text/xml")
    root = _parse(document)
    if root.tag != "Response":
        raise ValueError("XML that is not TwiML: it has no <Response>")
    for verb in root:
        if verb.tag == "Connect" and (stream := verb.find("Stream")) is not None:
            named = (parameter for parameter in stream.findall("Parameter") if parameter.get("name"))
            return stream.get("url", "").strip(), {p.attrib["name"]: p.get("value", "") for p in named}
        if verb.tag in ("Hangup", "Reject", "Redirect"):  # Twilio reads no further
            remedy = ". Give the address that it leads to" if verb.tag == "Redirect" else ""
            raise ValueError(f"<{verb.tag}> ahead of any <Connect><Stream>{remedy}")
    if root.find("Start/Stream") is not None:
        raise ValueError("<Start><Stream>, which carries no audio back. An agent needs <Connect><Stream>")
    raise ValueError("TwiML that has no <Connect><Stream>")


def _parse(document: bytes) -> Element:
    def refuse(*_: object) -> None:
        raise ValueError("it has a DOCTYPE")  # the only place where entities can be declared

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    try:
        parser.Parse(document.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise ValueError(f"something other than TwiML ({error})") from None
    return builder.close()
