"""The allocation recorder, the capture of an incident, and the bounded store."""
