"""A scenario resolved into what a run needs, without a learner or a clock."""
