"""Fold constants, merge equal values and remove nodes that do nothing."""
