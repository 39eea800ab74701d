"""What a sealed release gives away. There is a proof, so there is no attack to run."""

import math

import numpy as np

from ppml_hf.auditing.findings import Findings, Overview, Table
from ppml_hf.auditing.picture_summaries import origin_changes
from ppml_hf.public import protection
from ppml_hf.public.models.provenance import CONDITION
from ppml_hf.public.privacy import best_guess, epsilon_caveats
from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed.release import from_release

ADVICE = [
    "Check that the labels and their counts may be known. A summary (`ppml-hf summarize`) hides them too.",
    "Sealing the same pictures again adds its ε. `ppml-hf ledger` shows the total.",
]


def audit_sealed(release: Release) -> Findings:
    sealed = from_release(release)
    epsilon, unit, bits = sealed.epsilon, sealed.origin.unit, math.log2(sealed.codebook.size)
    counts = dict(zip(sealed.classes, np.bincount(sealed.labels, minlength=len(sealed.classes)).tolist(), strict=True))
    row = f"For each picture, a random seed and a noised number of {bits:.1f} bits, which is all that depends on it."
    overview = Overview(
        leaves=[row, f"The labels of {len(sealed.seeds):,} pictures as they are, and so the exact size of each class."],
        stays=["The pictures, their features, their file names and order, and every other column."],
        guarantee=[*sealed.caveats, CONDITION],
        changes=[*origin_changes(sealed.origin), *epsilon_caveats(epsilon)],
    )
    figures = {
        "kind": "sealed",
        "epsilon": epsilon,
        "unit": unit,
        "bits": bits,
        "best_guess": best_guess(epsilon),
        "labels": counts,
    }
    table = Table("In the clear", ["label", "pictures"], list(counts.items()))
    headline = f"The pictures are sealed at ε = {epsilon:g} per {unit}. Their labels are not."
    return Findings(headline, [protection.SEALED], [table], ADVICE, figures, overview=overview)
