# The default confidence model and its ThresNet, in steps that suit a GPU.
matcher: sgm
models:
  laf_fast: {}
schedule: {minutes: 6, learning_rate: 0.006, weight_decay: 0.03, see_through_weight: 6}
supply: {batch: 32, height: 256, width: 416, row_step: 4, match_reuse: 3, real_share: 0.3, hopeless_share: 0.05,
  obstacle_share: 0.25, worn_share: 0.3}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
