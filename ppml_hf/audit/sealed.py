"""What a sealed release gives away. There is a proof, so there is no attack to run."""

import math

import numpy as np

from ppml_hf.audit.findings import Findings, Table
from ppml_hf.public import protection
from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed.release import from_release

ADVICE = [
    "Check that the labels and their counts may be known.",
    "Where one person appears in several pictures, multiply ε by that number, or seal one picture per person.",
    "Sealing the same pictures again adds its ε. `ppml-hf ledger` shows the total.",
]


def audit_sealed(release: Release) -> Findings:
    sealed = from_release(release)
    epsilon, bits = sealed.codebook.epsilon, math.log2(sealed.codebook.size)
    best_guess = 1 / (1 + math.exp(-epsilon))
    counts = dict(zip(sealed.classes, np.bincount(sealed.labels, minlength=len(sealed.classes)).tolist(), strict=True))
    verdict = [
        f"Each row is a random seed, a label, and a noised number of {bits:.1f} bits, which is all that depends on "
        "the picture.",
        f"A provider who knows that a row is one of two equally likely pictures names the right one at most "
        f"{best_guess:.2%} of the time, whatever it tries. By chance it would be 50%.",
        protection.SEALED,
    ]
    figures = {"kind": "sealed", "epsilon": epsilon, "bits": bits, "best_guess": best_guess, "labels": counts}
    table = Table("In the clear", ["label", "pictures"], list(counts.items()))
    return Findings(
        f"The pictures are sealed at ε = {epsilon:g}. Their labels are not.", verdict, [table], ADVICE, figures
    )
