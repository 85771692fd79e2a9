"""Daily budgets and ROI targets for platforms that do the bidding themselves."""
