# As it stands, this calls playgate's reference agent:  playgate run scenario.yaml --retakes 2
# To call your own, fill in `agent` and record lines of your own.
# `playgate init DIR --for PROTOCOL` writes the `agent` that a protocol needs.

# agent:
#   url: wss://voice.example.com/realtime
#   protocol: realtime
#   headers:
#     Authorization: Bearer ${AGENT_KEY}

greeting: optional          # or required, request, none, forbidden
