"""Models that are plain tables: a fact folder, relations in memory, or a list of buffers."""
