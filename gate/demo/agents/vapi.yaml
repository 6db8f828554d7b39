# Calls a Vapi assistant over Vapi's WebSocket transport. Vapi bills each call.
agent:
  protocol: vapi
  url: https://api.vapi.ai/call
  options:
    api_key: ${VAPI_API_KEY}             # export it; the private key, in Vapi's dashboard under API Keys
    assistant_id: ${VAPI_ASSISTANT_ID}   # export it; on the assistant's page in the dashboard
  # rate: 24000                          # for an assistant on a GPT-Live model
  # session:                             # further keys for POST /call
  #   assistantOverrides: {variableValues: {customer: Ada}}

greeting: optional          # or required, none, forbidden
