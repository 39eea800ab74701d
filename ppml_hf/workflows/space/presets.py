"""The settings of Horio, Nishikawa and Kiya's Table I, with their accuracy and ours.

A test holds these to the experiment's rows and result files, which are not installed with the page.
"""

from typing import NamedTuple


class Preset(NamedTuple):
    title: str
    fixed_blocks: int
    fixed_pixels: int
    measured: float
    paper: float


PRESETS = (
    Preset("plain", 196, 768, 0.960, 0.9905),
    Preset("(196, 0)", 196, 0, 0.578, 0.9749),
    Preset("(120, 500)", 120, 500, 0.850, 0.9730),
    Preset("(0, 768)", 0, 768, 0.758, 0.8888),
    Preset("(60, 350)", 60, 350, 0.625, 0.8401),
    Preset("(0, 0)", 0, 0, 0.476, 0.6180),
)
