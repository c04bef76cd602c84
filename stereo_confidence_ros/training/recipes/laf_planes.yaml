# Adds the plane check to the LAF-Net of laf_paper: pass its folder as --start-from.
matcher: sgm_paper
models:
  laf: {planes: true, caution: [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
frozen: [network]
schedule: {steps: 1400, minutes: 240, learning_rate: 0.005, weight_decay: 0.05}
supply: {batch: 3, height: 128, width: 384, window: 160, reuse: 3, real_share: 0.5, hopeless_share: 0.04,
  widest_range: 128}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
