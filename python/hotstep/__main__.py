"""`python -m hotstep`: the same program as the executable."""

import os
import signal
import sys

from . import _engine

if __name__ == "__main__":
    # Python's own choices would hold up Ctrl-C, and be inherited by the job.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    words = tuple(map(os.fsencode, sys.argv))
    sys.exit(_engine.main(words, os.fsencode(sys.executable), os.fsencode(os.path.dirname(__file__))))
