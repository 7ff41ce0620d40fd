# CT12 of the mask papers: all leaves of depths 2 and 3, interleaved.
# It has the papers' size, and costs about 15 s of one core.
extends: ct8
tasks: {depth: [2, 3], images: by_state}
curriculum:
  slots: 12
  per_agent: {0: [0, 4, 1, 5, 2, 6, 3, 7, 8, 9, 10, 11]}
