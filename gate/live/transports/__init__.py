"""The sockets. A transport carries messages and knows nothing of what they mean."""
