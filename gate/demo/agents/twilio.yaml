# Calls your agent as Twilio Media Streams would. No Twilio account is needed.
agent:
  protocol: twilio
  # The `url` of <Stream> in your TwiML. Or the http(s) address of the voice webhook that returns that
  # TwiML: in the Twilio Console, under the phone number's "A call comes in".
  url: ws://127.0.0.1:7860/ws
  # options:
  #   auth_token: ${TWILIO_AUTH_TOKEN}   # if the agent checks signatures: on the Console's first page
  #   parameters: {customer: ada}        # what your TwiML passes in <Parameter>

greeting: optional          # or required, none, forbidden
