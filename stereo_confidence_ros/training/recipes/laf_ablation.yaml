# The rows of LAF-Net's Table 1, and one with our extra cues. The size and the steps are those of laf_modules.
matcher: sgm_paper
models:
  laf-full: &full {width: 16, cues: false, threshold: fixed}
  laf-cost: {<<: *full, disparity: 0, image: 0}
  laf-disparity: {<<: *full, cost: 0, image: 0}
  laf-cost-disparity: {<<: *full, image: 0}
  laf-disparity-colour: {<<: *full, cost: 0}
  laf-full-cues: {<<: *full, cues: true}
schedule: {steps: 800, minutes: 240, learning_rate: 0.012, weight_decay: 0.03}
supply: {batch: 4, height: 64, width: 256, window: 48, reuse: 8, match_reuse: 3, real_share: 0.35, hopeless_share: 0.02,
  widest_range: 64}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
