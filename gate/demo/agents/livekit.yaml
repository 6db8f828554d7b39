# Joins a new LiveKit room for each call, and has your agent dispatched to it. Start the worker first.
agent:
  protocol: livekit
  url: ${LIVEKIT_URL}                   # export the same three variables as for the worker
  options:
    api_key: ${LIVEKIT_API_KEY}
    api_secret: ${LIVEKIT_API_SECRET}
    # agent_name: my-agent              # if the worker has an agent_name
  # session: {customer: Ada}            # the job's metadata

greeting: optional          # or required, none, forbidden

# tools:                    # a result for each RPC method that the agent calls on your frontend
#   get_location: {result: '{"city": "Lisbon"}'}
