"""One module for each entrant. Its `spellings(problem)` gives the ways in which it can run a workload."""
