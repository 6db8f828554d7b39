# A greeting, a plain turn, and a turn that needs a tool. It takes half a minute.
lines:
  - audio: ../gate/demo/lines/01.flac
    say: Hi, the brakes on my bicycle have stopped working.
  - audio: ../gate/demo/lines/02.flac
    say: Do you have anything free on Tuesday?
    tool: true
