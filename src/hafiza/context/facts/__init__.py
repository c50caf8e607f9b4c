"""Lasting facts about a user, each in their own words."""
