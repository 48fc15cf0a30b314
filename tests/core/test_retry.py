from types import SimpleNamespace

import pytest
from passerby.core.retry import retry_until_done


def test_pauses_double_up_to_a_limit_and_a_job_may_return_none():
    pauses, faults = [], [OSError()] * 7

    def job():
        if faults:
            raise faults.pop()

    assert retry_until_done(job, "Training", SimpleNamespace(wait=pauses.append, is_set=lambda: False)) is None
    assert pauses == [5, 10, 20, 40, 80, 120, 120]


def test_a_fatal_error_is_raised_at_once():
    with pytest.raises(ZeroDivisionError):
        retry_until_done(lambda: 1 / 0, "Training", None, is_fatal=lambda _: True)
