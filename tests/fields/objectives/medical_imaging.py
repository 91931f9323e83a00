"""An objective from medical imaging."""

import numpy as np
from scipy import (
    ndimage,
)

yy, xx = np.mgrid[:16, :16]
fixed = np.exp(-((xx - 8) ** 2 / 18 + (yy - 7) ** 2 / 8))
moving = np.exp(-((xx - 7) ** 2 / 16 + (yy - 8.5) ** 2 / 9))


def registration(p):
    angle, scale, *offset = p
    c, s = np.cos(angle), np.sin(angle)
    M = scale * np.array([[c, -s], [s, c]])
    centre = (np.array(moving.shape) - 1) / 2
    warped = ndimage.affine_transform(
        moving, M, offset=centre - M @ centre + offset, order=3, mode="mirror"
    )
    a, b = (ndimage.gaussian_filter(im, 1.0) for im in (fixed, warped))
    gy, gx = np.gradient(a - b)
    return -np.corrcoef(a.ravel(), b.ravel())[0, 1] + np.mean(gx**2 + gy**2)


CASE = (registration, np.array([0.05, 1.02, 0.6, -0.4]))
