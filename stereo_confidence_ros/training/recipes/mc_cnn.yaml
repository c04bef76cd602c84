# MC-CNN's fast architecture at the paper's size, in steps that suit a CPU.
matcher: mc_cnn
models:
  matcher: {}
schedule: {steps: 6000, minutes: 240, learning_rate: 0.003, weight_decay: 0.03}
supply: {batch: 3, height: 32, width: 256, reuse: 4, real_share: 0.6, hopeless_share: 0, widest_range: 64, row_step: 2}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
