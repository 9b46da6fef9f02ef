"""Cleanlab on cross-validated logistic regression. Prints each trial's rows, the worst first."""

import sys

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

data = np.load(sys.argv[1])
for given in data["trials"]:
    model = LogisticRegression(max_iter=1000)
    chances = cross_val_predict(model, data["vectors"], given, cv=5, method="predict_proba")
    print(*find_label_issues(given, chances, return_indices_ranked_by="self_confidence", n_jobs=1))
