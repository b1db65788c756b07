"""A child of `fork` has only the thread that forked, and would wait for ever for a lock that another had taken."""

import os
import threading

no_fork = threading.RLock()
"""While it is held, no other thread can fork. It guards what is set up on first use."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)
