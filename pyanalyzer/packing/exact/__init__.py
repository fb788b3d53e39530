"""A complete search for a packing under a given ceiling.

It builds from the bottom up. Each buffer has a `low`, the least offset still open to it. A decision rests
one buffer at its low and lifts its waiting neighbours over it. Every failure is explained by a nogood,
"no packing has each of these buffers at or above these offsets", which says how far to go back, which
neighbours the buffer must lie above instead, and which states to refuse from then on.
"""
