"""Makes sure that Ctrl-C and SIGTERM stop a run, and leave it time to save its work."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_RETRY_SECONDS = 0.005


class _Terminated(BaseException):
    """SIGTERM, on its way out through the code that saves the work."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise again a Ctrl-C that Python drops.

    A signal that comes during compilation is handled in the next Python code to run. That is often JAX's
    garbage-collection callback, whose exceptions are only printed.
    """
    if not _on_main_thread():
        yield
        return
    previous_hook = sys.unraisablehook
    retries = list[threading.Thread]()

    def hook(dropped: Any) -> None:
        if number := {KeyboardInterrupt: signal.SIGINT, _Terminated: signal.SIGTERM}.get(dropped.exc_type):
            retries.append(threading.Thread(target=send_again, args=[number, threading.get_ident()]))
            retries[-1].start()
        else:
            previous_hook(dropped)

    def send_again(number: signal.Signals, hooked: int) -> None:
        # A signal that is handled inside the hook is dropped for good.
        time.sleep(_RETRY_SECONDS)
        while _is_running(hook, hooked):
            time.sleep(_RETRY_SECONDS)
        _thread.interrupt_main(number)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        try:
            for retry in retries:
                retry.join()
        finally:
            sys.unraisablehook = previous_hook


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """On SIGTERM, leave the block as on Ctrl-C, and only then die. A handler of the user's own stands."""
    if not _on_main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: Any) -> None:
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        with interruptible():
            yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # a container's first process outlives the signal
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_running(function: Callable[..., None], thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    while frame and frame.f_code is not function.__code__:
        frame = frame.f_back
    return frame is not None


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
