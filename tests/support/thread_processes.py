"""Ranks as threads of one process, for the many cases that need no real torchrun."""

import copy
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, BrokenBarrierError

from graphcf.core.processes import Processes


class _ThreadRanks(Processes):
    def __init__(self, own, barrier, slots):
        self.own, self.count, self._barrier, self._slots = own, len(slots), barrier, slots

    def gather(self, value):
        self._slots[self.own] = value
        self._barrier.wait()
        values = copy.deepcopy(self._slots)
        self._barrier.wait()
        return values

    def collect(self, value, at=0):
        values = self.gather(value)
        return values if at == self.own else []

    def add_up(self, array):
        array[:] = sum(self.gather(array))

    def summed(self, number):
        return sum(self.gather(float(number)))


def on_ranks(count, function):
    """What `function(ranks)` returns on each rank."""
    barrier, slots = Barrier(count, timeout=15), [None] * count

    def run(own):
        try:
            return function(_ThreadRanks(own, barrier, slots))
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(run, own) for own in range(count)]
    errors = [error for future in futures if (error := future.exception())]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, BrokenBarrierError))
    return [future.result() for future in futures]
