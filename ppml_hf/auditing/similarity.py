"""How close rebuilt pictures are to the plain ones."""

import numpy as np
from scipy.ndimage import uniform_filter

from ppml_hf.auditing.attacks.guess import turns
from ppml_hf.public.pictures.pixels import Pixels

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
WINDOW = 7


def ssim(first: Pixels, second: Pixels) -> float:
    """The mean grey SSIM of two stacks (Wang, Bovik, Sheikh and Simoncelli, 2004), with a uniform 7×7 window."""
    x, y = first @ LUMA, second @ LUMA
    edge = min(WINDOW, x.shape[1] - 1) // 2

    def local(grey: np.ndarray) -> np.ndarray:
        return uniform_filter(grey, (1, WINDOW, WINDOW))[:, edge : x.shape[1] - edge, edge : x.shape[2] - edge]

    mean_x, mean_y = local(x), local(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    structure = (2 * (local(x * y) - product) + c2) / (local(x * x + y * y) - squares + c2)
    return float(np.clip(np.mean((2 * product + c1) / (squares + c1) * structure), 0, 1))


def upright(rebuilt: Pixels, plain: Pixels) -> Pixels:
    """The one flip or rotation of the whole stack that is closest, which a person would find at a glance."""
    return max(turns(rebuilt, (1, 2)), key=lambda turn: ssim(turn[:4], plain[:4]))
