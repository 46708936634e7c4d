"""From the files that a user names to a checked batch of capsules."""
