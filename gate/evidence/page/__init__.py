"""Works out what a web page played, by finding its output in the audio that it received."""
