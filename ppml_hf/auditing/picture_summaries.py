"""What a picture summary gives away. There is a proof, so there is no attack to run."""

from ppml_hf.auditing.findings import Findings, Overview, Table
from ppml_hf.public import protection
from ppml_hf.public.errors import argument, listing
from ppml_hf.public.models.provenance import CONDITION, Origin
from ppml_hf.public.picture_summaries.release import CLASSES_FROM_DATA, KIND, from_release
from ppml_hf.public.privacy import best_guess, epsilon_caveats, epsilon_in_words
from ppml_hf.public.releases.release import Release

ADVICE = ["Summarizing the same people again adds its ε and δ. `ppml-hf ledger` shows the totals."]


def origin_changes(origin: Origin) -> list[str]:
    """What to look at before any release of pictures leaves."""
    changes = []
    if origin.unit != "person":
        changes.append(
            f"ε is per picture. If anyone has several, make the release again with {argument('person')} and the column "
            "that names them, and do not send this one."
        )
    if origin.backbone.name is None:
        changes.append("The backbone is a local model. Confirm that it was never trained on these people's pictures.")
    return changes


def audit_picture_summary(release: Release) -> Findings:
    summary = from_release(release)
    totals, epsilon, delta, unit = summary.totals, summary.epsilon, summary.delta, summary.origin.unit
    counts = dict(zip(totals.classes, totals.counts.round().astype(int).tolist(), strict=True))
    read_off = f"{CLASSES_FROM_DATA} Confirm that it may be known, or name a public list with {argument('classes')}."
    overview = Overview(
        leaves=[
            f"The names of the classes: {listing(totals.classes, 20)}.",
            "For each class, a noisy count and a noisy sum of the pictures' features, which are the numbers by which "
            f"the backbone, {summary.origin.backbone}, describes a picture.",
            "A noisy mean and spread of all features.",
            *["A linear classifier that was fitted with noise, and a noisy score of it."] * bool(totals.descent),
        ],
        stays=[
            "The pictures, each picture's features and label, file names, and every other column.",
            "The exact number of pictures, of people, and of any class.",
        ],
        guarantee=[*epsilon_in_words(epsilon, unit, delta), CONDITION],
        changes=[*origin_changes(summary.origin), *[read_off] * summary.classes_from_data, *epsilon_caveats(epsilon)],
    )
    figures = {
        "kind": KIND.name,
        "epsilon": epsilon,
        "delta": delta,
        "unit": unit,
        "best_guess": min(1.0, best_guess(epsilon) + delta),
        "classes_from_data": summary.classes_from_data,
        "noisy_counts": counts,
    }
    note = f"The noise on each count has a standard deviation of {totals.count_noise:.3g}, so a count can be negative."
    table = Table("What the provider sees of the classes", ["class", "noisy count"], list(counts.items()), note)
    headline = f"Only noisy totals leave, at ε = {epsilon:g} and δ = {delta:g} per {unit}."
    return Findings(headline, [protection.SUMMARY], [table], ADVICE, figures, overview=overview)
