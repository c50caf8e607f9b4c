"""The wire protocols of chat models, without I/O, and what they have in common."""
