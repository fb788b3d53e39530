"""The model, edits, rules and session that analyses and formats share."""
