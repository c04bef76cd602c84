# GraftNet's three stages on VGG16, with a narrower aggregator than the paper's, in steps that suit a GPU.
matcher: graftnet_paper
models:
  matcher: &grafted {width: 16, hourglasses: 2}
schedule: {learning_rate: 0.005, weight_decay: 0.03}
supply: {batch: 6, height: 192, width: 448, reuse: 10, hopeless_share: 0, widest_range: 128, row_step: 2}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages:
  - models: {matcher: {<<: *grafted, features: own, depths: [1, 1, 1, 1], widths: [16, 32, 32, 32]}}
    schedule: {steps: 6000, minutes: 50}
  - {fresh: [features], frozen: [aggregator], schedule: {steps: 6000, minutes: 80, seed: 1}}
  - {fresh: [aggregator], frozen: [features], schedule: {steps: 9000, minutes: 110, seed: 2}}
