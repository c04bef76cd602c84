# GraftNet's first two stages, with a concatenation volume beside the first, in steps that suit a GPU.
# The graft is the first stage's `matcher` with the backbone's features put in.
matcher: graftnet
models:
  matcher: &grafted {channels: 32, width: 16, hourglasses: 1}
schedule: {learning_rate: 0.006, weight_decay: 0.03}
supply: {batch: 6, height: 128, width: 384, reuse: 10, hopeless_share: 0, widest_range: 64, row_step: 2}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages:
  - models:
      matcher: &own {<<: *grafted, features: own, depths: [1, 1, 1, 1], widths: [16, 32, 32, 32]}
      matcher-concatenation: {<<: *own, volume: concatenation}
    schedule: {steps: 4000, minutes: 120}
  - {fresh: [features], frozen: [aggregator], schedule: {steps: 4000, minutes: 120, seed: 1}}
