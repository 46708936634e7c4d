"""Where a site lives: a directory, a git branch or a bucket."""
