"""Bringing back older messages."""
