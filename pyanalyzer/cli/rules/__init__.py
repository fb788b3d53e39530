"""The subcommands of `pyanalyzer rules`, which need no model."""
