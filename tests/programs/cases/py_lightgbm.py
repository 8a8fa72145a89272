#!/usr/bin/env python3
# needs: pip lightgbm (boosting on two OpenMP threads)
import hashlib
import os
import time

os.environ["OMP_WAIT_POLICY"] = "passive"

import lightgbm
import numpy


def pace(progress):
    if progress.iteration == 0:
        print("READY", flush=True)
    time.sleep(0.1)


features = numpy.random.default_rng(1).random((2000, 10))
data = lightgbm.Dataset(features, numpy.sin(6 * features).sum(axis=1))
settings = {"num_threads": 2, "deterministic": True, "force_col_wise": True, "verbose": -1}
settings |= {"seed": 1, "bagging_fraction": 0.7, "bagging_freq": 1, "num_leaves": 8}
model = lightgbm.train(settings, data, 120, callbacks=[pace])
print("CHECKSUM", hashlib.sha256(model.predict(features).tobytes()).hexdigest()[:16])
