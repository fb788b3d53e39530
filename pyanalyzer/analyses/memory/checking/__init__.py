"""The parts of a check: a plan as facts, the tensors that share addresses, and the clashes among them."""
