# The paper's soft threshold, fixed and learned, on a trained laf_fast: pass --start-from.
matcher: sgm
models:
  laf_fast-fixed: {threshold: fixed}
  laf_fast-paper: {threshold: paper}
schedule: {steps: 210, minutes: 60, learning_rate: 0.02}
supply: {batch: 4, height: 128, width: 320, reuse: 8}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
