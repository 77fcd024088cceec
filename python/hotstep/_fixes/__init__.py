"""Generates the source patches that `hotstep prove` tries. It runs as a separate program; see `main`."""
