# The shipped sgm.laf_fast, in steps that suit a CPU. The last stage fits a new ThresNet to the finished network.
matcher: sgm
models:
  laf_fast: {}
schedule: {minutes: 240, weight_decay: 0.03}
supply: {batch: 4, height: 192, width: 384, row_step: 8, match_reuse: 3, reuse: 12, widest_range: 128, real_share: 0.3,
  hopeless_share: 0.05, obstacle_share: 0.28, worn_share: 0.3}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages:
  - schedule: {steps: 6000, learning_rate: 0.007, see_through_weight: 5}
  - schedule: {steps: 12000, learning_rate: 0.004, see_through_weight: 6, seed: 1}
  - averaged: true
    schedule: {steps: 3500, learning_rate: 0.0015, see_through_weight: 12, seed: 3}
    supply: {real_share: 0.45, obstacle_share: 0.4, worn_share: 0.25}
  - frozen: [estimator]
    fresh: [thresnet]
    # Without the negative margins, real training pairs spend only three quarters of the budget or less.
    models: {laf_fast: {caution: [0, 0, 0, -0.2, 0, 0.03, -0.3]}}
    schedule: {steps: 2500, learning_rate: 0.006, weight_decay: 0.3, seed: 2}
    supply: {batch: 4, height: 288, width: 416, match_reuse: 1, reuse: 5, real_share: 0.88, hopeless_share: 0.01,
      obstacle_share: 0, worn_share: 0.7}
