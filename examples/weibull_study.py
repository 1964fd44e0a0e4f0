"""Compare density estimators on censored Weibull lifetimes.

The failure rate falls (shape 0.5), is constant (1) or rises (1.5). More RUNS give steadier figures.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import spatialkernel as sk

RUNS, SIZE = 12, 100
SHAPES, CENSORING = (0.5, 1.0, 1.5), (0.1, 0.2, 0.5)
ESTIMATORS = {
    "lognormal, Bayes": {},
    "lognormal, CV": {"bandwidth": "cv"},
    "inverse Gaussian, Bayes": {"kernel": "inverse_gaussian"},
}


def pointwise_errors(shape, censoring, runs=RUNS, size=SIZE):
    """Points between the 5% and 90% quantiles, and each estimator's mean squared error there."""
    rng = np.random.default_rng(0)
    x = np.geomspace(*(-np.log([0.95, 0.1])) ** (1 / shape), 50)
    truth = shape * x ** (shape - 1) * np.exp(-(x**shape))
    errors = dict.fromkeys(ESTIMATORS, 0.0)
    for _ in range(runs):
        life = rng.weibull(shape, size)
        limit = rng.weibull(shape, size) * (1 / censoring - 1) ** (1 / shape)
        for name, options in ESTIMATORS.items():
            fit = sk.censored.density(np.minimum(life, limit), life <= limit, at=x, **options)
            errors[name] += (fit.density.values - truth) ** 2 / runs
    return x, errors


def main(folder):
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
    print(f"MISE × 1000\nshape censored {''.join(f'{name:>25}' for name in ESTIMATORS)}")
    for shape, panel in zip(SHAPES, panels, strict=True):
        for censoring, style in zip(CENSORING, ("-", "--", ":"), strict=True):
            x, errors = pointwise_errors(shape, censoring)
            row = "".join(f"{1000 * np.trapezoid(error, x):25.1f}" for error in errors.values())
            print(f"{shape:5} {censoring:8.0%} {row}")
            default = errors.pop("lognormal, Bayes")
            for k, (name, error) in enumerate(errors.items()):
                panel.loglog(x, error / default, f"C{k}{style}", label=f"{name}, {censoring:.0%}")
                panel.tick_params(which="minor", labelbottom=False)
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set(title=f"Weibull shape {shape}", xlabel="lifetime")
    panels[0].set_ylabel("mean squared error / the default's")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", title="censored")
    figure.savefig(folder / "weibull_study.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
