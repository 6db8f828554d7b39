# Calls a Pipecat bot as its RTVI clients do. For a bot that answers a phone, use the carrier's protocol.
agent:
  protocol: pipecat
  # SmallWebRTC: the runner's /start, or the bot's /api/offer. The runner prints its address as it starts.
  url: http://127.0.0.1:7860/start
  # For the WebSocket transport, with ProtobufFrameSerializer:
  # url: ws://127.0.0.1:7860/ws-client
  # rate: 16000             # the bot's audio_in_sample_rate

greeting: optional          # or required, none, forbidden
