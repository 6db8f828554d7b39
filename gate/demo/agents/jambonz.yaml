# Calls your agent as jambonz's `listen` or `stream` verb would. No jambonz server is needed.
agent:
  protocol: jambonz
  url: ws://127.0.0.1:3000/audio   # the verb's `url`
  rate: 8000                       # the verb's `sampleRate`
  # options:
  #   agent_rate: 16000             # its `bidirectionalAudio.sampleRate`, if that differs
  #   parameters: {customer: ada}   # its `metadata`

greeting: optional          # or required, none, forbidden
