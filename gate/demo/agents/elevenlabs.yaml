# Calls an ElevenLabs agent. So that the gate sees turns end and tools run, enable the client events
# agent_response_complete, agent_tool_request and agent_tool_response in the agent's settings.
agent:
  protocol: elevenlabs
  # Export ELEVENLABS_AGENT_ID: the id is on the agent's page in the dashboard.
  url: https://api.elevenlabs.io/v1/convai/conversation/get-signed-url?agent_id=${ELEVENLABS_AGENT_ID}
  headers:
    xi-api-key: ${ELEVENLABS_API_KEY}   # export it; from the dashboard, under API keys
  # session:
  #   dynamic_variables: {customer: Ada}   # each variable that the agent's prompt uses

greeting: optional          # or required, none, forbidden

# tools:                    # a result for each of the agent's client tools
#   check_calendar: {result: '{"slots": 2}', delay: 1s}
