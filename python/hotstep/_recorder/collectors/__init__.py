"""Collectors: one file for each signal that a rule reads."""
