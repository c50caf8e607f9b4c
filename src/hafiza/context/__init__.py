"""What a prompt draws on besides the recent messages."""
