"""Going on with a run that was killed: a journal of the jobs' outcomes, and a replay of it."""
