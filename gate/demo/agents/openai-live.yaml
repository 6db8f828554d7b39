# Calls an OpenAI Live model. OpenAI bills each call.
agent:
  protocol: openai-live
  url: wss://api.openai.com/v1/live/sessions
  options:
    api_key: ${OPENAI_API_KEY}   # export it; from platform.openai.com, under API keys
  session:                       # what your own client sends in session.start
    model: gpt-live-1.2
    instructions: You run the front desk of a bicycle workshop. Keep your answers short.

greeting: request           # a bare model says nothing until it is asked

tools:
  # The answer to any work that the model hands to the client. With `session.delegation` of
  # type `responses`, list each of its functions here instead.
  delegation: {result: There are two free slots on Tuesday morning., delay: 1s}
