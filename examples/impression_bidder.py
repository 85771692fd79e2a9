"""A policy that bids on each impression, and skips those of below-average value."""

import autobid_env


class Choosy(autobid_env.ImpressionPolicy):
    def reset(self):
        self.ratio = 1.1

    def bid(self, values, sigmas):
        return self.ratio * self.cpa * values * (values > values.mean())

    def observe(self, results):
        tick_cost = (results.prices * results.shown).sum()
        self.ratio *= 0.95 if tick_cost > self.budget_left / max(47 - self.tick, 1) else 1.01


if __name__ == "__main__":
    print(autobid_env.evaluate([Choosy, "pacer"], episodes=48))
