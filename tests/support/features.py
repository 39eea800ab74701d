"""Made-up features, for the picture mechanism without a backbone."""

import numpy as np

from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.site import Examples
from ppml_hf.models.pictures.heads import FINAL, FeatureSpace


def examples(features, labels, people=None, monochrome=False):
    """Every layer has the same features."""
    features, marks = np.float32(features), np.full(len(labels), monochrome)
    people = np.arange(len(labels)) if people is None else people
    return Examples(lambda layer: features, np.asarray(labels, int), np.asarray(people, int), marks, marks)


def task(count, samples, directions=None, findings=False, layers=(FINAL,)):
    return Task(list("abcdefgh"[:count]), findings, layers, lambda layer: FeatureSpace(samples, directions))
