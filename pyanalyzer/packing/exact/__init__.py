"""A complete search for a packing under a given ceiling.

It builds from the bottom up. Each buffer has a `low`, which is the least offset still open to it. A decision
places one buffer at its low, and pushes the unplaced buffers that overlap it in time above it.

Every failure is explained by a nogood: "no packing has each of these buffers at or above these offsets". The
nogood says how far to go back, which buffers the deferred one must lie above instead, and which states to
refuse from then on.
"""
