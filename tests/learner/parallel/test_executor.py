"""Worker processes of the executor."""

import contextlib
import logging
import operator
import os
from concurrent.futures.process import BrokenProcessPool

import pytest

from learner.parallel.executor import LocalExecutor


def test_worker_is_replaced_after_a_crash_and_forwards_its_log(caplog):
    executor = LocalExecutor(operator.call, thread_count=0, worker_count=1)
    with contextlib.closing(executor):
        crash = executor.submit(os._exit, 1)
        process_id = executor.submit(os.getpid)
        with pytest.raises(BrokenProcessPool):
            crash.result()
        assert process_id.result() != os.getpid()
        executor.submit(logging.getLogger("learner.example").error, "%s failed", "a.wav").result()
    assert caplog.record_tuples == [("learner.example", logging.ERROR, "a.wav failed")]
