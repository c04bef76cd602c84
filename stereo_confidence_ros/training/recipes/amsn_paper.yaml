# AMSN at the paper's size and with its loss, for a GPU.
matcher: amsn
models:
  matcher: {}
schedule: {minutes: 120, learning_rate: 0.001}
supply: {batch: 6, height: 256, width: 512, hopeless_share: 0, row_step: 2}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
