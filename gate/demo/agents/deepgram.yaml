# Calls Deepgram's Voice Agent.
agent:
  protocol: deepgram
  url: wss://agent.deepgram.com/v1/agent/converse
  headers:
    Authorization: Token ${DEEPGRAM_API_KEY}   # export it; from the Deepgram Console, under API keys
  session:                                     # the `agent` of the Settings that your own client sends
    greeting: Harbour Street bicycles, how can I help?
    listen:
      provider: {type: deepgram, model: nova-3}
    think:
      provider: {type: open_ai, model: gpt-4o-mini}
      prompt: You run the front desk of a bicycle workshop. Keep your answers short.
    speak:
      provider: {type: deepgram, model: aura-2-thalia-en}

greeting: required

# tools:                    # a result for each client-side function
#   check_calendar: {result: '{"slots": 2}', delay: 1s}
