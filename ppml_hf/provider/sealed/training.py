"""Pooling sealed releases into an ordinary picture classifier."""

from collections.abc import Sequence

from ppml_hf.provider.frozen import FrozenModel, shared_backbone
from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.provider.sealed.means import ClassMeans
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.heads import head_of_directions
from ppml_hf.public.privacy import epsilon_caveats
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say
from ppml_hf.public.sealed.release import CONFIG_ENTRY, from_release
from ppml_hf.public.storage import cards


def train_sealed(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    owners = [from_release(release) for release in releases]
    backbone = shared_backbone(
        releases, [own.origin for own in owners], [own.codebook.dimension for own in owners], options
    )
    focus = backbone.focus()
    if odd := [release.name for release, own in zip(releases, owners, strict=True) if own.directions != len(focus)]:
        raise PpmlError(f"{odd[0]} is damaged: it was not sealed along its backbone's {len(focus)} directions.")
    means = ClassMeans.of(owners)
    pictures = sum(len(own.seeds) for own in owners)
    say(f"Pooled {pictures:,} pictures of {len(means.classes)} classes from {len(owners)} release(s).")
    rows = [(number, len(own.seeds), f"{own.epsilon:g} per {own.origin.unit}") for number, own in enumerate(owners, 1)]
    return FrozenModel(
        backbone,
        owners[0].origin.window,
        means.classes,
        head_of_directions(means.means, means.noise, focus, backbone.typical_length(focus)),
        CONFIG_ENTRY,
        "sealed-pictures",
        "A classifier from sealed pictures",
        cards.table(["release", "pictures", "ε"], rows),
        [protection.SEALED, *epsilon_caveats(max(own.epsilon for own in owners))],
    ).pooled(options)
