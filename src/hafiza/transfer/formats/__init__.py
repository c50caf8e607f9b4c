"""Other programs' exports and logs as OpenAI-format messages. Nothing here reads or writes anything."""
