# Calls OpenAI Realtime. For Azure or your own relay, change `url` and `headers`.
agent:
  protocol: realtime
  # For WebRTC: https://api.openai.com/v1/realtime/calls?model=gpt-realtime-2.1
  url: wss://api.openai.com/v1/realtime?model=gpt-realtime-2.1
  headers:
    Authorization: Bearer ${OPENAI_API_KEY}   # export it; from platform.openai.com, under API keys
  # What your own client sends in session.update. Leave it out for a relay that has its own.
  session:
    instructions: You run the front desk of a bicycle workshop. Keep your answers short.

greeting: request           # a bare model says nothing until it is asked

# tools:                    # a result for each function in `session.tools`
#   check_calendar: {result: '{"slots": 2}', delay: 1s}
