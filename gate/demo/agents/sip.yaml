# Calls a SIP address, as a phone line does.
agent:
  protocol: sip
  # The SIP URI on your platform's trunk or phone number page. Add ;transport=tcp or ;transport=tls if it says so.
  url: sip:agent@sip.example.com
  # headers:                      # most platforms pass X- headers on to the agent
  #   X-Customer: test
  # options:
  #   user: my-trunk              # the trunk's credentials, if it asks for a password
  #   password: ${SIP_PASSWORD}
  #   from: "+12025550100"        # the caller's number, if the trunk admits only some
  #   codecs: [pcmu]              # what your carrier uses: pcmu, pcma, g722 or opus
  #   address: 203.0.113.7        # this machine's public address, if the call has no audio behind NAT

greeting: optional          # `required` if the agent speaks first
