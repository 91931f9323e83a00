"""How much of a spectrum's bump belongs to each of two overlapping lines? A bounded curve fit.

The counts are simulated. Apart from `progress`, only the import differs from a fit with SciPy.
"""

import numpy as np

from fastad.optimize import curve_fit

TRUTH = {
    "area 1": 9000,
    "centre 1": 4.6,
    "area 2": 4000,
    "centre 2": 5.5,
    "width": 0.4,
    "base": 200,
}


def line(energy, area, centre, width):
    return area * np.exp(-0.5 * ((energy - centre) / width) ** 2) / (width * np.sqrt(2 * np.pi))


def spectrum(energy, area1, centre1, area2, centre2, width, base):
    return line(energy, area1, centre1, width) + line(energy, area2, centre2, width) + base


def main():
    energy = np.linspace(0, 10, 500)
    counts = np.random.default_rng(0).poisson(spectrum(energy, *TRUTH.values()))
    fitted, covariance = curve_fit(
        spectrum,
        energy,
        counts,
        p0=[5000, 4, 5000, 6, 1, 100],
        sigma=np.sqrt(counts),
        absolute_sigma=True,
        bounds=(0, np.inf),
        progress=True,
    )
    errors = np.sqrt(np.diag(covariance))

    print(f"{'':10}{'true':>10}{'fitted':>12}{'std. error':>12}")
    for (name, true), value, error in zip(TRUTH.items(), fitted, errors, strict=True):
        print(f"{name:10}{true:10g}{value:12.4f}{error:12.4f}")


if __name__ == "__main__":
    main()
