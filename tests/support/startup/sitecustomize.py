"""Python runs this first in each process that a test starts."""

import atexit
import gc

# A quarter of a command's time went on looking for garbage among its imports, and at its exit.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
