"""From a spend report to the next budgets for each channel."""
