"""Policy comparisons on shared episodes, with confidence intervals, for any problem."""
