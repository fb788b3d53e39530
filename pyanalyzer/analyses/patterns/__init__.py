"""Patterns: compiled to rules, matched, chosen among and replaced."""
