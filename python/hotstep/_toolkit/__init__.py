"""The public classes for notebooks and scripts, which `hotstep/__init__.py` imports on first use.

Their names, arguments and dictionary keys are compatible with TrainSense 0.3 and with Stormlog's profiler.
"""
