"""The entrants of the table of model steps. Each `spellings` takes a `StepProblem`."""
