"""Models that are given as their facts: a fact folder, or tables in memory."""
