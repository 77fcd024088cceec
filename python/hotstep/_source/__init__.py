"""Static analysis of the user's source code. It imports neither torch nor the engine."""
