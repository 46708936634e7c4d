"""Words and view models for the terminal and the page."""
