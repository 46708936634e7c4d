"""What kind of file the user gave, and how to open it."""
