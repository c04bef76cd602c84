# Paper-size LAF-Net, and CCNN on the same pairs for the same steps, in steps that suit a CPU.
matcher: sgm_paper
models:
  laf: {}
  ccnn: {}
schedule: {steps: 500, minutes: 240, learning_rate: 0.003}
supply: {batch: 3, height: 64, width: 256, reuse: 2, real_share: 0.4, hopeless_share: 0.04}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
