"""Long runs on any `concurrent.futures` executor: threads, processes, or a cluster's."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pydoa.results import Batch


def estimate_batches(
    estimator: Any,
    frames: Iterable[ArrayLike],
    executor: Executor,
    batch_size: int = 1000,
    ahead: int = 32,
) -> Iterator[Batch]:
    """Yields the results for each `batch_size` frames in order, the same as a serial run's.

    `frames` may be an array, a memory map or an endless generator: only `ahead` batches are in
    flight at a time, so give at least as many as there are workers.
    """
    if batch_size < 1 or ahead < 1:
        raise ValueError("batch_size and ahead must be at least 1")
    source = iter(frames)
    pending: deque[Future[Batch]] = deque()
    try:
        while batch := list(islice(source, batch_size)):
            pending.append(executor.submit(estimator.estimate_batch, np.array(batch)))
            if len(pending) == ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
