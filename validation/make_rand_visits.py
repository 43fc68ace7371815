"""Make the two files in geostat/datasets from the RAND data that statsmodels ships."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from statsmodels.datasets import randhie

CLASSES = ["none", "few", "many"]


def main() -> None:
    data = randhie.load_pandas().data
    covariates = data.drop(columns="mdvis")
    labels = np.digitize(data["mdvis"], [1, 4])
    # A person's years are consecutive rows with the same covariates, and must stay on one side.
    person = covariates.diff().ne(0).any(axis=1).cumsum().to_numpy() - 1
    held_out = (np.random.default_rng(0).random(person.max() + 1) < 0.5)[person]
    classifier = GaussianNB().fit(covariates[~held_out], labels[~held_out])

    frame = pd.DataFrame(classifier.predict_proba(covariates[held_out]), columns=CLASSES)
    frame.insert(0, "label", np.array(CLASSES)[labels[held_out]])
    frame["group"] = pd.factorize(person[held_out])[0]
    rated = [covariates[column][held_out] == 1 for column in ("hlthg", "hlthf", "hlthp")]
    frame["health"] = np.select(rated, ["good", "fair", "poor"], "excellent")
    target = Path(__file__).parent.parent / "geostat" / "datasets" / "rand_visits.csv"
    frame.to_csv(target, index=False, float_format="%.5g", lineterminator="\n")

    is_heavy = (data["mdvis"] >= 14).to_numpy()
    risks = {
        name: model.fit(covariates[~held_out], is_heavy[~held_out]).predict_proba(covariates[held_out])[:, 1]
        for name, model in [
            ("heavy", LogisticRegression(C=np.inf, solver="newton-cholesky")),
            ("balanced", LogisticRegression(C=np.inf, solver="newton-cholesky", class_weight="balanced")),
            ("naive_bayes", GaussianNB()),
        ]
    }
    frame = pd.DataFrame(
        {"label": np.where(is_heavy[held_out], "heavy", "usual"), **risks, "group": frame["group"]}
    )
    frame["coinsurance"] = np.rint(np.expm1(covariates["lncoins"][held_out])).astype(int).to_numpy()
    frame.to_csv(
        target.with_name("rand_heavy_use.csv"), index=False, float_format="%.4g", lineterminator="\n"
    )


if __name__ == "__main__":
    main()
