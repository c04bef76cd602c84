# Paper-size LAF-Net, and CCNN on the same pairs for the same steps, which suit a CPU.
matcher: sgm_paper
models:
  laf: {caution: [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
  ccnn: {caution: [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
schedule: {steps: 2600, minutes: 240, learning_rate: 0.004, weight_decay: 0.03}
supply: {batch: 6, height: 128, width: 384, window: 72, reuse: 8, real_share: 0.35, hopeless_share: 0.06}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
