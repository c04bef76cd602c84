# GraftNet's first stage as it is, with GA-Net's guided layers, and with a concatenation volume, in steps that suit a CPU.
matcher: graftnet
models:
  matcher-psm: &own {features: own, depths: [1, 1, 1, 1], widths: [16, 32, 32, 32], channels: 16, width: 8, hourglasses: 1}
  matcher-guided: {<<: *own, aggregator: guided}
  matcher-concatenation: {<<: *own, volume: concatenation}
schedule: {steps: 400, minutes: 240, learning_rate: 0.008, weight_decay: 0.03}
supply: {batch: 2, height: 64, width: 224, reuse: 12, hopeless_share: 0, widest_range: 64, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
