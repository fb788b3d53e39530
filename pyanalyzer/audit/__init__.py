"""Audits: what a change of rules is, and what it does."""
