"""A graph's size, from which default settings and costs are worked out.

A cost is roughly the nanoseconds that a job takes on one fast core. Plans follow costs and never a
clock, so that a fit can be repeated.
"""

import math
from typing import NamedTuple

from graphcf.data.interactions import Interactions


class Shape(NamedTuple):
    users: int
    items: int
    pairs: int

    @classmethod
    def of(cls, data: Interactions) -> "Shape":
        return cls(data.shard.n_users, len(data.items), data.shard.n_pairs)

    @property
    def nodes(self) -> int:
        return self.users + self.items

    @property
    def density(self) -> float:
        return self.pairs / (self.users * self.items)

    @property
    def noise(self) -> float:
        """About the largest singular value that D^-½ R D^-½ would have if the pairs were random."""
        return math.sqrt(self.users / self.pairs) + math.sqrt(self.items / self.pairs)
