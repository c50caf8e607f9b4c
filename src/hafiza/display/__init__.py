"""What the console and the replay report show alike: labels, and text in two directions."""
