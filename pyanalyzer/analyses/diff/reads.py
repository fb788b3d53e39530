"""The derived relations that a comparison of two models reads."""

CHANGES = ("added_or_removed", "changed_property", "rewired_slot")
