# The rows of LAF-Net's Tables 1 and 2, on the paper's inputs, at a quarter of its width.
matcher: sgm_paper
models:
  laf-cost: {width: 16, cues: false, disparity: 0, image: 0}
  laf-disparity: {width: 16, cues: false, cost: 0, image: 0}
  laf-cost-disparity: {width: 16, cues: false, image: 0}
  laf-disparity-colour: {width: 16, cues: false, cost: 0}
  laf-plain: {width: 16, cues: false, attention: false, scale: false, steps: 1}
  laf-attention: {width: 16, cues: false, scale: false, steps: 1}
  laf-scale: {width: 16, cues: false, attention: false, steps: 1}
  laf-recursion: {width: 16, cues: false, attention: false, scale: false}
  laf-attention-scale: {width: 16, cues: false, steps: 1}
  laf-full: {width: 16, cues: false}
  laf-full-cues: {width: 16}
schedule: {steps: 300, minutes: 240, learning_rate: 0.012, weight_decay: 0.03}
supply: {batch: 4, height: 128, width: 384, window: 56, reuse: 8, real_share: 0.35, hopeless_share: 0.02}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
