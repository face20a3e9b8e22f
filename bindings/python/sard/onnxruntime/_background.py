"""The threads of run_async, which all sessions share."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a fork leaves the threads behind."""
    from concurrent.futures import ThreadPoolExecutor

    # Each run that overlaps takes its own memory. Two keep a short one from waiting for a long one.
    return ThreadPoolExecutor(max(2, len(os.sched_getaffinity(0))), "sard")


def in_background(work: Callable[[], object]) -> None:
    """An exception that it raises is logged."""
    _pool(os.getpid()).submit(work).add_done_callback(lambda future: future.result())
