"""One package per format: file to facts, edits to file. Decides nothing."""
