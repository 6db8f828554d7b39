# Calls your agent as Plivo Audio Streaming would. No Plivo account is needed.
agent:
  protocol: plivo
  url: ws://127.0.0.1:7860/ws   # the text of <Stream> in the XML that your answer URL returns
  # For <Stream contentType="audio/x-l16;rate=16000">. The default is audio/x-mulaw at 8000.
  # rate: 16000
  # options: {content_type: audio/x-l16}

greeting: optional          # or required, none, forbidden
