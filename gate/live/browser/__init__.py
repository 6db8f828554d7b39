"""Gates a web client in Chromium: the page is the player, and the gate listens to it. See docs/web-client.md.

agent <-> relay <-> shaper <-> page -> probe -> mixer -> tap.wav
                      |          ^                         |
                   protocol   microphone <---- call <------+
"""
