# Calls your agent as the Vonage Voice API would. No Vonage account is needed.
agent:
  protocol: vonage
  url: ws://127.0.0.1:7860/ws   # the `uri` of the websocket endpoint in your NCCO's connect action
  rate: 16000                   # the rate in that endpoint's `content-type`
  # options:
  #   parameters: {customer: ada}   # that endpoint's `headers`, which come in the first message

greeting: optional          # or required, none, forbidden
