# Calls a Retell agent as a web call. Each run is a call on your account, and is billed as one.
agent:
  protocol: retell
  url: https://api.retellai.com
  options:
    api_key: ${RETELL_API_KEY}     # export it; from the dashboard, under API keys
    agent_id: ${RETELL_AGENT_ID}   # export it; the id is on the agent's page
  # session:                       # further fields of create-web-call
  #   retell_llm_dynamic_variables: {customer_name: Ada}

greeting: optional          # or required, none, forbidden
