# Calls your agent as Exotel's Voicebot applet would. No Exotel account is needed.
agent:
  protocol: exotel
  # The URL in the Voicebot applet of your call flow, with its query: ?sample-rate=16000 sets the rate.
  url: ws://127.0.0.1:7860/ws

greeting: optional          # or required, none, forbidden
