"""One file for each family of operators: its float and integer meaning, and its portable C."""
