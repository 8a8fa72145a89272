#!/usr/bin/env python3
# needs: pip joblib numpy (worker processes that map an array which joblib puts in /dev/shm)
import time

import numpy
from joblib import Parallel, delayed


def row_sum(matrix, row):
    assert isinstance(matrix, numpy.memmap)
    time.sleep(0.2)
    return int(matrix[row].sum()) * (row + 1)


if __name__ == "__main__":
    matrix = numpy.random.default_rng(1).integers(1000, size=(120, 4000))
    parallel = Parallel(n_jobs=2, max_nbytes="1M", return_as="generator")
    sums = parallel(delayed(row_sum)(matrix, row) for row in range(120))
    first = next(sums)
    print("READY", flush=True)
    print("CHECKSUM", first + sum(sums))
