profile: clean              # the caller's network: see `playgate profile list`

lines:                      # `say` labels a recording; with no `audio` it is synthesised
  - audio: lines/01.flac
    say: Hi, the brakes on my bicycle have stopped working.
  - audio: lines/02.flac
    say: Do you have anything free on Tuesday?

# limits:
#   voice_to_voice: 2500ms
