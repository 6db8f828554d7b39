# Calls Gemini Live on the Developer API.
agent:
  protocol: gemini
  url: wss://generativelanguage.googleapis.com/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent
  headers:
    x-goog-api-key: ${GEMINI_API_KEY}   # export it; from Google AI Studio, under API keys
  session:                              # the `setup` message that your own client sends
    model: ${GEMINI_MODEL}              # export it; a model that supports the Live API
    systemInstruction:
      parts:
        - text: You run the front desk of a bicycle workshop. Keep your answers short.

greeting: request           # a bare model says nothing until it is asked

# tools:                    # a result for each function in `session.tools`
#   check_calendar: {result: '{"slots": 2}', delay: 1s}
