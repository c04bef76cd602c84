# A compact GraftNet whose adapter and aggregator learn together, in steps that suit a CPU.
matcher: graftnet
models:
  matcher: {backbone: resnet18, adapter_width: 32, channels: 32, width: 16, hourglasses: 1, detail: true}
schedule: {minutes: 240, weight_decay: 0.03}
supply: {batch: 2, height: 128, width: 320, reuse: 8, hopeless_share: 0, widest_range: 64, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
stages:
  - {schedule: {steps: 6000, learning_rate: 0.004}}
  - {schedule: {steps: 11000, learning_rate: 0.003, seed: 1}}
