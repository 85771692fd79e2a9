"""What all problems share: the three interfaces, the registries, the runner and the seeds."""
