#!/usr/bin/env python3
# needs: pip scikit-learn (a random forest that grows on two threads)
import hashlib
import time

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

features, labels = make_classification(300, random_state=1)
forest = RandomForestClassifier(warm_start=True, n_jobs=2, random_state=1)
print("READY", flush=True)
for step in range(1, 41):
    forest.set_params(n_estimators=2 * step).fit(features, labels)
    time.sleep(0.28)
print("CHECKSUM", hashlib.sha256(forest.apply(features).tobytes()).hexdigest()[:16])
