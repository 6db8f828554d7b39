# What `playgate run` does with no scenario: a greeting and one turn. examples/booking.yaml is a longer call.
agent:
  reference: {greeting: short}
lines:
  - audio: lines/01.flac
    say: Hi, the brakes on my bicycle have stopped working.
