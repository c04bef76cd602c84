# Version 1 of laf_fast as release 0.1.0 trained it. The files of the other matchers descend from it.
matcher: sgm
models:
  laf_fast: {version: 1, threshold: logit}
schedule: {steps: 26000, minutes: 240, learning_rate: 0.005, weight_decay: 0.03}
supply: {batch: 4, height: 192, width: 384, reuse: 16, row_step: 4}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
