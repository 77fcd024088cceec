"""Writes the source patches that `hotstep prove` tries. It runs as a program; see `main`."""
