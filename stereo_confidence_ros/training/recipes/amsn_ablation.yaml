# AMSN with and without its attention, without census detail.
matcher: amsn
models:
  matcher-attention: &compact
    {depths: [1, 1, 1, 1], widths: [16, 32, 32, 32], channels: 16, width: 16, hourglasses: 1, window: 5,
     cross_entropy: 1, smooth_l1: 0.1}
  matcher-plain: {<<: *compact, attention: false}
schedule: {steps: 800, minutes: 240, learning_rate: 0.006, weight_decay: 0.03}
supply: {batch: 2, height: 80, width: 256, reuse: 12, hopeless_share: 0, widest_range: 64, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
