"""The sites, or the periods of follow-up, as strata that each have an intercept of their own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.analyses.regression import questions
from ppml_hf.analyses.regression.questions import Part
from ppml_hf.analyses.regression.shrinkage import kept_share, matrix_power, shrunk_entries
from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

# How far strata lie apart: typically, and at most. These choose the next step and the predictions, and no interval.
OFFSETS_APART, MEANS_APART = (0.4, 5), (0.15, 1)
PERIODS_APART = (0.1, 2)  # from the hazards of the life table, which has measured them once
SIZES_APART = (0.5, 10)  # as a share of an even part
TERMS_UNLIKE = 0.2  # how far the terms may differ at least in the share of their variance that lies between strata


@dataclass(frozen=True)
class StrataSums:
    """One round's totals, with a line for each stratum."""

    scores: Total
    sizes: Total
    means: Total | None  # the sums that they are the means of
    are_of_rows: bool  # whether the sizes and means count each row alike, and not by its v

    @classmethod
    def of(cls, totals: Mapping[Part, Total], kind: questions.Strata) -> "StrataSums":
        """A site that was lost has a line of mere noise, which is left out."""
        scores = totals["strata_scores"]
        kept = list(scores.roster) if kind == "sites" and scores.roster else slice(None)
        sizes = totals.get("strata_rows") or totals["strata_information"]
        if means := totals.get("strata_row_means") or totals.get("strata_means"):
            means = Total(means.values.reshape(len(scores.values), -1)[kept], means.noise)
        scores, sizes = (Total(total.values[kept], total.noise) for total in (scores, sizes))
        return cls(scores, sizes, means, "strata_rows" in totals)


@dataclass(frozen=True)
class Strata:
    """Measured against the whole cohort, so that the scores sum to 0, and so do the means by their information."""

    information: Floats  # Wₛ
    scores: Floats  # Tₛ
    score_noise: float
    means: Floats  # mₛ, as strata by terms
    mean_variances: Floats  # of their noise
    are_unbiased: bool = True  # or else the means are shrunk, and their variances are what is left in doubt
    apart: tuple[float, float] = OFFSETS_APART

    @classmethod
    def of(
        cls, sums: StrataSums, level: float, whole: Floats, variances: Floats | float, emphasis: Floats | float = 1.0
    ) -> "Strata":
        """The cohort's Σ w·r is `level`, and its Σ w·v·z is `whole`. `variances` turn sizes into information."""
        count, noise = len(sums.scores.values), sums.sizes.noise
        even = max(sums.sizes.values.mean(), noise / np.sqrt(count)) if sums.are_of_rows else whole[0] / count
        apart = (sums.sizes.values - sums.sizes.values.mean()) / even
        sizes = even * (1 + apart * kept_share(apart, (noise / even) ** 2, *SIZES_APART))
        sizes = sizes.clip(np.clip(noise, 1e-4 * even, even) / 2)
        shares = sizes * variances / np.sum(sizes * variances)
        scores = sums.scores.values + (level - sums.scores.values.sum()) / count - shares * level
        means = mean_variances = np.zeros((count, len(whole) - 1))
        if sums.means:
            means = sums.means.values / sizes[:, None]
            mean_variances = (sums.means.noise / np.outer(sizes, np.broadcast_to(emphasis, len(whole))[1:])) ** 2
        return cls(shares * whole[0], scores, sums.scores.noise, means - shares @ means, mean_variances)

    def shrunk(self) -> "Strata":
        """With the means drawn to 0 as far as they are noise."""
        if not self.are_unbiased:
            return self
        kept = kept_share(self.means.T, self.mean_variances.T, *MEANS_APART).T
        return replace(self, means=kept * self.means, mean_variances=kept * self.mean_variances, are_unbiased=False)

    def with_shrunk_scores(self, offsets: Floats) -> "Strata":
        """Where the offsets were measured before, the scores are what both say of them. Their noise is the rest."""
        after, doubts = self.offsets(offsets, np.zeros(self.means.shape[1]), curved=False)
        noise = float(np.sqrt(np.mean(self.information**2 * doubts)))
        return replace(self, scores=self.information * (after - offsets), score_noise=noise)

    def squares(self, weights: Floats) -> tuple[Floats, Floats]:
        """Σ weightₛ·mₛ·mₛᵀ less what the noise adds on average, and the variance that is left on each entry."""
        raw, shares = self.means.T * weights @ self.means, self.information / self.information.sum()
        # Taking off the means' own mean takes some noise from a large stratum, and adds some to the others.
        noises = self.mean_variances * (1 - 2 * shares[:, None]) + shares**2 @ self.mean_variances
        if not self.are_unbiased:
            return raw, self.mean_variances.T * weights**2 @ self.mean_variances
        diagonal = raw.diagonal() - weights @ noises
        spread = ((self.means**2 - noises).T * weights**2 @ noises).clip(0)
        variances = spread + spread.T + noises.T * weights**2 @ noises
        # Each term's is drawn to that of all terms, as far as it is noise.
        unlike = (TERMS_UNLIKE * weights.sum()) ** 2
        usual = max(np.average(diagonal, weights=1 / (2 * variances.diagonal() + unlike)), 0)
        apart, doubts = shrunk_entries(diagonal - usual, 2 * variances.diagonal(), unlike)
        diagonal = (usual + apart).clip(0)
        # Two terms go together between the strata only as far as each varies between them.
        found, left = shrunk_entries(raw, variances, np.outer(diagonal, diagonal) / 2)
        np.fill_diagonal(found, diagonal)
        np.fill_diagonal(left, doubts)
        return found, left

    def explained(self) -> tuple[Floats, Floats]:
        """Σ Tₛ·mₛ, the part of the score that the strata's intercepts explain, and its covariance from the noise."""
        from_scores = self.score_noise**2 * matrix_power(self.squares(np.ones(len(self.scores)))[0], 1, 0)
        return self.scores @ self.means, from_scores + np.diag(self.scores**2 @ self.mean_variances)

    def offsets(self, before: Floats, step: Floats, curved: bool) -> tuple[Floats, Floats]:
        """After the coefficients have moved by `step`: the offsets, shrunk by their noise, and their variances."""
        shares = self.information / self.information.sum()
        level, variances = shares @ before, (self.score_noise / self.information) ** 2
        raw = before - level + self.scores / self.information - self.shrunk().means @ step
        kept = kept_share(raw, variances, *self.apart)
        moves = level + kept * raw - before
        if curved:  # a rare event's rate is e^η, so a straight step up overshoots
            moves = np.arcsinh(moves)
        return before + moves - shares @ moves, kept * variances
