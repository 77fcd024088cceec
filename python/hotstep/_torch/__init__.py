"""Code that depends on torch's internals, shared by the recorder, the public API and the toolkit."""
