"""Relations to edits. Knows no format."""
