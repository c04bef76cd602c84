# The shipped graftnet_paper.laf_fast.
matcher: graftnet_paper
models:
  laf_fast: {caution: [1.2, 1.2, 1.2, 0.9, 0.9, 0.9, 0.4]}
schedule: {minutes: 240, learning_rate: 0.002, weight_decay: 0.03}
supply: {batch: 4, height: 192, width: 384, reuse: 8, match_reuse: 6, widest_range: 128, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages:
  - laf_fast_graftnet
  - {schedule: {steps: 1000}}
