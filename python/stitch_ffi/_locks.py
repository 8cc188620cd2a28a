"""A lock for the state of a module."""

from __future__ import annotations

import os
import threading


class ModuleLock:
    """Reentrant, and free in a forked child, which lacks the thread that may have held it."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __call__(self) -> threading.RLock:
        return self._lock
