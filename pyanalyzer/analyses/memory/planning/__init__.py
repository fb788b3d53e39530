"""The making of a plan: the choice of an order, of the operators that run in place, and of offsets."""
