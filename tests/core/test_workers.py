import signal
import threading

from passerby.core.workers import run_together


def test_a_signal_that_reaches_a_workers_thread_is_still_handled():
    stop, stopped = threading.Event(), []

    def job():
        stop.wait(0.3)  # until the main thread is waiting
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        stopped.append(stop.wait(20))

    before = signal.signal(signal.SIGUSR1, lambda *_: stop.set())
    try:
        run_together([job], stop)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert stopped == [True]
