"""The built-in inference functions for GE graphs."""
