"""The Python half of the recorder, which runs inside the training process. Start with session.py."""
