"""Infer types, shapes, ranges, layouts and splits. The rules pick each function, and this runs it."""
