# The shipped sgm_paper.laf, which also reads a second match at half size. The folder stage1 gets sgm_paper.ccnn.
matcher: sgm_paper
models:
  laf: {half_size: true, caution: [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
schedule: {steps: 900, minutes: 240, learning_rate: 0.003, weight_decay: 0.03, seed: 1}
supply: {batch: 6, height: 128, width: 384, window: 72, reuse: 6, match_reuse: 3, real_share: 0.6, hopeless_share: 0.04,
  widest_range: 128}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages: [laf_paper, {}]
