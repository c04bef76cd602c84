# The first two stages of graftnet_paper, with a shorter second one. The folder stage1 gets the first.
matcher: graftnet_paper
models:
  matcher: &grafted {width: 16, hourglasses: 1, features: residual}
schedule: {learning_rate: 0.006, weight_decay: 0.03}
supply: {batch: 2, height: 96, width: 320, reuse: 10, hopeless_share: 0, widest_range: 64, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages:
  - models: {matcher: {<<: *grafted, features: own, depths: [1, 1, 1, 1], widths: [16, 32, 32, 32]}}
    schedule: {steps: 1500, minutes: 60}
  - {fresh: [features], frozen: [aggregator], schedule: {steps: 400, minutes: 90, learning_rate: 0.002, seed: 1}}
