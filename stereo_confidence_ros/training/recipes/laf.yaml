# Carries the networks of laf_paper over to the default matcher: pass their folder as --start-from.
matcher: sgm
models:
  laf: {}
  ccnn: {caution: [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
schedule: {steps: 400, minutes: 240, learning_rate: 0.0015, weight_decay: 0.03}
supply: {batch: 6, height: 128, width: 384, window: 72, reuse: 8, real_share: 0.35, hopeless_share: 0.15}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
