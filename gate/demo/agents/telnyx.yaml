# Calls your agent as Telnyx media streaming would, in its RTP mode. No Telnyx account is needed.
agent:
  protocol: telnyx
  url: ws://127.0.0.1:7860/ws   # the `url` of <Stream> in your TeXML, or `stream_url` in Call Control
  # options:
  #   codec: PCMU               # or PCMA: the `codec` of <Stream>, or `stream_codec`
  #   agent_codec: PCMU         # what the agent sends: `bidirectionalCodec`, or `stream_bidirectional_codec`

greeting: optional          # or required, none, forbidden
