# GraftNet at the paper's size, for a GPU. First its own features and an aggregator learn.
matcher: graftnet
models:
  matcher: {features: own}
schedule: {minutes: 60, learning_rate: 0.001}
supply: {batch: 6, height: 256, width: 512, hopeless_share: 0, row_step: 2}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
