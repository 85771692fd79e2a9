"""Test a log's predicted rates against its conversions, and correct them where they differ."""

from typing import NamedTuple

import numpy as np

from autobid_env.bidding.replay.summary import LogTraits
from autobid_env.utils.types import Array

SIGNIFICANCE = 0.01
"""The two-sided p-value below which conversions contradict the predictions."""


class Calibration(NamedTuple):
    conversions: float
    predicted_conversions: float
    factor: float
    """True rate / predicted rate over the whole log, or 1 if the difference may be chance."""
    campaign_factors: Array
    """Shape (campaigns,): `factor`, or a campaign's own if its conversions contradict that."""

    def describe(self) -> str:
        """Return a note on the factors that are not 1, or an empty string."""
        exceptions = self.campaign_factors[self.campaign_factors != self.factor]
        text = (
            f"The log has {self.conversions:,.0f} conversions where "
            f"{self.predicted_conversions:,.1f} were predicted. Expected scores and the oracle use "
            f"{self.factor:.3g} times the predicted rates"
        )
        if exceptions.size:
            low, high = exceptions.min(), exceptions.max()
            factors = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
            text += f" ({factors} times in {exceptions.size:,} campaign(s) that differ)"
        is_calibrated = self.factor != 1 or exceptions.size
        return f"{text}; bidders see the raw predictions." if is_calibrated else ""


def calibrate_rates(sums: Array, traits: LogTraits) -> Calibration:
    """Fit factors to `LOG_SUMS` by campaign, on the rows whose outcomes were logged."""
    conversions, predictions, variances = (
        sums["won"][name] + sums["lost"][name] * traits.has_lost_outcomes
        for name in ("conversions", "value", "squared_weight_value")
    )
    totals = (array.sum(keepdims=True) for array in (conversions, predictions, variances))
    factor = float(_fit_factors(*totals, default=1.0)[0])
    campaign_factors = _fit_factors(conversions, predictions, variances, default=factor)
    return Calibration(float(conversions.sum()), float(predictions.sum()), factor, campaign_factors)


def _fit_factors(
    conversions: Array, predictions: Array, variances: Array, *, default: float
) -> Array:
    """Return conversions / predictions where a Poisson test rejects `default`, else `default`."""
    from scipy.special import gammainc, gammaincc

    # Weighted rows are less informative than their totals suggest, so counts are deflated.
    scales = (predictions + 1e-300) / (variances + 1e-300)
    counts, means = conversions * scales, default * predictions * scales
    upper_tails = np.where(counts > 0, gammainc(np.maximum(counts, 1e-9), means), 1.0)
    p_values = 2 * np.minimum(gammaincc(counts + 1, means), upper_tails)
    is_rejected = (p_values < SIGNIFICANCE / len(counts)) & (predictions > 0)  # Bonferroni
    # Half a conversion keeps the factor above 0, so that policies still differ in score.
    factors = np.maximum(counts, 0.5) / np.where(is_rejected, predictions * scales, 1.0)
    return np.where(is_rejected, factors, default)
