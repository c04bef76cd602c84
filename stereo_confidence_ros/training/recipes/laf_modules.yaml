# The rows of LAF-Net's Table 2, on the paper's inputs, at a quarter of its width, in steps that suit a CPU.
matcher: sgm_paper
models:
  laf-full: &full {width: 16, cues: false, threshold: fixed}
  laf-plain: {<<: *full, attention: false, scale: false, steps: 1}
  laf-attention: {<<: *full, scale: false, steps: 1}
  laf-scale: {<<: *full, attention: false, steps: 1}
  laf-recursion: {<<: *full, attention: false, scale: false}
schedule: {steps: 800, minutes: 240, learning_rate: 0.012, weight_decay: 0.03}
supply: {batch: 4, height: 64, width: 256, window: 48, reuse: 8, match_reuse: 3, real_share: 0.35, hopeless_share: 0.02,
  widest_range: 64}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
