"""Our site's format: entries, records, the index and permalinks."""
