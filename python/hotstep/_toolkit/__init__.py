"""The classes for a notebook. Their names and keys are those of TrainSense 0.3 and of Stormlog's profiler."""
