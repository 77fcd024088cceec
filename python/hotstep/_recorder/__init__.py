"""The recorder's Python half, which lives inside the training process."""
