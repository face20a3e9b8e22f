"""A progress bar for long calls."""

import sys
import time

WIDTH = 30


class ProgressBar:
    """A line on stderr, if that is a terminal. It shows once the work has lasted a moment."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty()
        self._last, self._is_shown = time.monotonic(), False

    def show(self, stage: str, done: float, total: float) -> None:
        """With a `total` of 0, it only counts."""
        if not self._enabled or time.monotonic() - self._last < 0.1:
            return
        self._last, self._is_shown = time.monotonic(), True
        share = min(done / total, 1) if total else 0
        state = f"[{'#' * int(share * WIDTH):{WIDTH}}] {share:4.0%}" if total else f"{done:.0f}"
        print(f"\r{stage:12}{state}\x1b[K", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
