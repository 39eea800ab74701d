"""What a picture summary or a sealed release gives away. There is a proof, so there is no attack to run."""

from ppml_hf.auditing.findings import Findings, Overview, Table
from ppml_hf.errors import argument, listing
from ppml_hf.models.pictures.provenance import CONDITION, Provenance
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import best_guess, delta_in_words, epsilon_caveats, epsilon_in_words
from ppml_hf.summaries.picture_release import CLASSES_FROM_DATA, KIND, from_release
from ppml_hf.summaries.release import Release
from ppml_hf.summaries.sealed import read_sealed

ADVICE = ["Summarizing the same people again spends more of their budget. `ppml-hf ledger` shows the total."]
STAYS = "The pictures, each picture's features, file names, and every other column."


def _to_confirm(record: Provenance) -> list[str]:
    changes = []
    if record.unit != "person":
        changes.append(
            f"ε is per picture. If anyone has several, summarize again with {argument('person')} and the column that "
            "names them, and do not send this release."
        )
    if record.backbone.name is None:
        changes.append("The backbone is a local model. Confirm that it was never trained on these people's pictures.")
    return changes


def audit_picture_summary(release: Release) -> Findings:
    released = from_release(release)
    record, summary = released.record, released.summary
    epsilon, delta, unit = record.epsilon, record.delta, record.unit
    counts = dict(zip(record.classes, summary.counts.round().astype(int).tolist(), strict=True))
    read_off = f"{CLASSES_FROM_DATA} Confirm that it may be known, or name a public list with {argument('classes')}."
    features = (
        f"A noisy mean and spread of the features, which are the numbers by which the backbone, {record.backbone}, "
        "describes a picture, and each class's noisy sum of them."
    )
    leaves = [f"The names of the classes, each with a noisy count: {listing(record.classes, 20)}."]
    if record.pictures is None:
        leaves.append(features)
    if summary.descent:
        leaves.append("A linear classifier that was fitted under noise.")
    if record.check:
        leaves.append("A noisy score of the summary's own model.")
    changes = _to_confirm(record)
    if record.classes_from_data:
        changes.append(read_off)
    overview = Overview(
        leaves=leaves,
        stays=[STAYS, "Each picture's label, and the exact number of pictures, of people, and of any class."],
        guarantee=[*epsilon_in_words(epsilon, unit, delta), CONDITION],
        changes=[*changes, *epsilon_caveats(epsilon)],
    )
    figures = {
        "kind": KIND.name,
        "epsilon": epsilon,
        "delta": delta,
        "unit": unit,
        "best_guess": min(1.0, best_guess(epsilon) + delta),
        "classes_from_data": record.classes_from_data,
        "noisy_counts": counts,
    }
    note = f"The noise on each count has a standard deviation of {summary.count_noise:.3g}, so a count can be negative."
    table = Table("What the provider sees of the classes", ["class", "noisy count"], list(counts.items()), note)
    headline = f"Only noisy totals leave, at ε = {epsilon:g} and δ = {delta_in_words(delta)} per {unit}."
    return Findings(headline, [protection.SUMMARY], [table], ADVICE, figures, overview=overview)


def audit_sealed(release: Release) -> Findings:
    sealed = read_sealed(release)
    record = sealed.record
    counts = dict(zip(record.classes, sealed.counts.tolist(), strict=True))
    overview = Overview(
        leaves=["For each picture, a random seed, a noised number, and its label as it is."],
        stays=[STAYS],
        guarantee=sealed.caveats,
        changes=[*_to_confirm(record), *epsilon_caveats(record.epsilon)],
    )
    figures = {"kind": "sealed", "epsilon": record.epsilon, "unit": record.unit, "labels": counts}
    headline = f"The pictures are sealed at ε = {record.epsilon:g} per {record.unit}. Their labels are not."
    table = Table("In the clear", ["label", "pictures"], list(counts.items()))
    advice = ["A summary (`ppml-hf summarize`) hides the labels too, and gives a better model."]
    return Findings(headline, [protection.SEALED], [table], advice, figures, overview=overview)
