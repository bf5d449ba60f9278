"""One file a command. Each parses and prints; the work is done elsewhere."""
