"""The observation layout: the campaign's features, then one block of features per channel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autobid_env.base.features import Feature
from autobid_env.utils.types import Array


class FeatureLayout(NamedTuple):
    """The features that an observation has once, and those that it has for each channel."""

    campaign: tuple[Feature, ...]
    channel: tuple[Feature, ...]

    def make_features(self, channel_names: Sequence[str]) -> tuple[Feature, ...]:
        """Return all features in order. A channel's features are named "channel/feature"."""
        return self.campaign + tuple(
            feature._replace(name=f"{name}/{feature.name}")
            for name in channel_names
            for feature in self.channel
        )

    def split_observations(self, observations: Array) -> tuple[Array, Array]:
        """Return the campaign's and the channels' features as float64, indexed by feature first.

        The shapes are (features, batch, 1) and (features, batch, channels), so they broadcast.
        """
        values, offset = np.asarray(observations, float), len(self.campaign)
        blocks = values[:, offset:].reshape(len(values), -1, len(self.channel))
        return values.T[:offset, :, None], blocks.transpose(2, 0, 1)
