"""Tests for rules, kept as data."""
