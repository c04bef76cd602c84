# Paper-size LAF-Net, and CCNN on the same pairs for the same steps.
matcher: sgm
models:
  laf: {}
  ccnn: {}
schedule: {minutes: 3, learning_rate: 0.002}
supply: {batch: 8, height: 192, width: 384, reuse: 6}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
