"""Run an edited model and its original on the same inputs, and compare them. It knows no format."""
