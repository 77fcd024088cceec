"""Traces a value in the source back to where the user sets it: a flag, a key, a variable or a constant."""
