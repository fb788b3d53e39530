"""Rewrite the regions around the peak of memory to work in parts. The rules say which may."""
