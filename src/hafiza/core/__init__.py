"""What every other package uses: messages, JSON, limits, forks and background work."""
