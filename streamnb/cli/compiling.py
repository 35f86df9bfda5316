"""The very first start compiles the kernels, and half a minute of silence would look like a hang."""

from functools import cache

import structlog
from numba.core import event


class _Notice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, compilation: event.Event) -> None:
        # numba compiles a few functions of its own at every start, in no time.
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("streamnb."):
            self.given = True
            structlog.get_logger().info("Compiling kernels, which takes up to a minute. Later starts reuse them.")

    def on_end(self, compilation: event.Event) -> None:
        """numba requires this method."""


@cache
def announce_compiling() -> None:
    event.register("numba:compile", _Notice())
