# Last, a new aggregator learns on the adapter: pass --start-from.
matcher: graftnet
models:
  matcher: {}
fresh: [aggregator]
frozen: [features]
schedule: {minutes: 60, learning_rate: 0.001}
supply: {batch: 6, height: 256, width: 512, hopeless_share: 0, row_step: 2}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
