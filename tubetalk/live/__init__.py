"""A local web server that mirrors the mouth of the speaker at the microphone."""
