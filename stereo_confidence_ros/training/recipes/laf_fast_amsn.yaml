# The shipped amsn.laf_fast.
matcher: amsn
models:
  laf_fast: {caution: [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
schedule: {minutes: 240, learning_rate: 0.0025, weight_decay: 0.03}
supply: {batch: 4, height: 192, width: 384, reuse: 6, match_reuse: 5, widest_range: 128, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages:
  - laf_fast_released
  - {schedule: {steps: 6000}}
  - {schedule: {steps: 6000, seed: 1}, averaged: true}
