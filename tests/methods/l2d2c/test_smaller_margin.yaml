# With a smaller margin it is.
extends: trio.yaml
learner: {script: {0: {0: [0.5]}, 1: {0: [0.55]}, 2: {0: [0.5]}}}
protocol: {margin: 5%}
expect:
  events:
    - {adopt: {from: 1, performance: 0.55}, count: 2}
