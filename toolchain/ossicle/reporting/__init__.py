"""Reports, budgets, scores and the ways they are shown."""
