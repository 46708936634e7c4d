"""The one writer. Start with `writer`, which names the steps of a change and their modules."""
