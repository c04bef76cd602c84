# GraftNet's steps, briefly and without census detail. The graft is matcher-cosine with the backbone's features put in.
matcher: graftnet
models:
  matcher-concatenation:
    {<<: &own {features: own, depths: [1, 1, 1, 1], widths: [16, 32, 32, 32], channels: 16, width: 16, hourglasses: 1},
     volume: concatenation}
  matcher-cosine: *own
  matcher-adapter: {backbone: resnet18, channels: 32, width: 16, hourglasses: 1}
schedule: {steps: 400, minutes: 240, learning_rate: 0.006, weight_decay: 0.03}
supply: {batch: 2, height: 96, width: 320, reuse: 8, hopeless_share: 0, widest_range: 64, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
