"""The model formats, one package each. A format turns a file into facts, and edits into a file."""
