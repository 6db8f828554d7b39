# Calls an agent that takes and sends raw 16-bit little-endian mono in binary WebSocket frames.
agent:
  protocol: pcm
  url: ws://127.0.0.1:8765/pcm   # the address that your own client opens
  rate: 24000                    # the sample rate that the agent uses, both ways

greeting: optional          # or required, none, forbidden
