# CT8MD of the mask papers: the first two leaves of each depth from 2 to 5.
# It has the papers' size, and costs about 10 s of one core.
extends: ct8
tasks: {depth: [2, 3, 4, 5], leaves: 2, images: by_state}
