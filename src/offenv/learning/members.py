"""Group rows by the ensemble member that predicts them."""

import numpy as np

from offenv.core.arrays import Array

_ROWS_AT_ONCE = 768  # so that a layer stays in the cache


def by_member(members: Array) -> list[tuple[Array, Array]]:
    """Return blocks of some members, `(m,)`, and the numbers of their rows, `(m, rows)`.

    A small batch is one block, since its time goes on the number of NumPy calls. There, a member with fewer
    rows than another repeats its last.
    """
    order, counts = np.argsort(members, kind="stable"), np.bincount(members)
    present = np.flatnonzero(counts)
    counts = counts[present, None]
    ends = np.cumsum(counts)[:, None]
    if 0 < len(present) * counts.max(initial=0) <= _ROWS_AT_ONCE:
        return [(present, order[np.minimum(ends - counts + np.arange(counts.max()), ends - 1)])]
    return [(present[[i]], rows[None]) for i, rows in enumerate(np.split(order, ends[:, 0])[:-1])]
