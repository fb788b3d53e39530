"""Shapes, ranges, formats, verification and slices. Rules pick each function; this runs it."""
