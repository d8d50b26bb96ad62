"""End a run cleanly on SIGINT or SIGTERM."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_received: list[signal.Signals] = []


class Stopped(KeyboardInterrupt):
    """A signal ended the run. Py4J drops a connection that is in mid-call only for a KeyboardInterrupt."""

    def __init__(self, cause: signal.Signals) -> None:
        super().__init__(f"stopped by {cause.name}")
        self.status = 128 + cause  # Shells and schedulers expect this.


def catch_signals() -> None:
    """Unwind on either signal. A new SparkContext sets a handler of its own, so this must be called again then."""
    for each in _own_signals():
        signal.signal(each, _stop)


def _own_signals() -> tuple[signal.Signals, ...]:
    """Only the main thread may handle signals, and a platform may run the job in another."""
    return _SIGNALS if threading.current_thread() is threading.main_thread() else ()


def _stop(number: int, _: Any) -> None:
    for each in _SIGNALS:  # A second signal need not wait for the clean-up, which the next run would finish.
        signal.signal(each, signal.SIG_DFL)
    logging.disable()  # Py4J would log a traceback.
    _received.append(signal.Signals(number))
    raise Stopped(_received[0])


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """After a signal, raise Stopped whatever goes wrong on the way out: the JVM may have got the signal too."""
    before = {each: signal.getsignal(each) for each in _own_signals()}
    if _received:  # An earlier job in this process was stopped.
        _received.clear()
        logging.disable(logging.NOTSET)
    catch_signals()
    try:
        yield
    except BaseException as error:
        if _received or isinstance(error, KeyboardInterrupt):
            raise Stopped(_received[0] if _received else signal.SIGINT) from None
        raise
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
