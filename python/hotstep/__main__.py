"""`python -m hotstep`: the same program as the executable."""

import os
import signal
import sys

from . import _engine

if __name__ == "__main__":
    # Restore the default signal actions. Python's SIGINT handler would not run until the engine returns, and
    # the job would inherit the signals that Python ignores.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    argv = tuple(map(os.fsencode, sys.argv))
    sys.exit(_engine.main(argv, os.fsencode(sys.executable), os.fsencode(os.path.dirname(__file__))))
