"""The one scan of a whole log, and the questions that rest on it."""
