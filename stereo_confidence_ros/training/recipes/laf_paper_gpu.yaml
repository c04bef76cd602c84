# Paper-size LAF-Net, and CCNN on the same pairs for the same steps, which suit a GPU.
matcher: sgm_paper
models:
  laf: {half_size: true, caution: &caution [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
  ccnn: {caution: *caution}
schedule: {steps: 20000, minutes: 240, learning_rate: 0.004, weight_decay: 0.03}
supply: {batch: 6, height: 96, width: 320, reuse: 5, match_reuse: 2, real_share: 0.5, hopeless_share: 0.04,
  widest_range: 128}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
