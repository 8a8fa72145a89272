#!/usr/bin/env python3
# needs: pip numpy scipy (the heat equation, with a sparse factorisation and BLAS threads)
import hashlib
import time

import numpy
from scipy import fft, sparse
from scipy.sparse.linalg import splu

size = 60
line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(size, size))
solver = splu((sparse.identity(size * size) + 0.1 * sparse.kronsum(line, line)).tocsc())
random = numpy.random.default_rng(1)
heat = random.random(size * size)
print("READY", flush=True)
for _ in range(120):
    heat = solver.solve(heat + random.normal(0, 0.01, heat.size))
    plate = heat.reshape(size, size)
    heat += 1e-6 * abs(fft.fft2(plate @ plate.T / size, workers=2)).ravel()
    time.sleep(0.1)
print("CHECKSUM", hashlib.sha256(heat.round(9).tobytes()).hexdigest()[:16])
