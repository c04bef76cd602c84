# GraftNet's first stage with GA-Net's guided layers and without them, in steps that suit a CPU.
matcher: graftnet
models:
  matcher-psm: &own {features: own, depths: [1, 1, 1, 1], widths: [16, 32, 32, 32], channels: 32, width: 8, hourglasses: 1}
  matcher-guided: {<<: *own, aggregator: guided}
schedule: {steps: 3000, minutes: 240, learning_rate: 0.006, weight_decay: 0.03}
supply: {batch: 2, height: 96, width: 256, reuse: 8, hopeless_share: 0, widest_range: 64, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
