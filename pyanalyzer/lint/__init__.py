"""Check models against a policy: a file of rules whose `violation_*` relations must have no rows."""
