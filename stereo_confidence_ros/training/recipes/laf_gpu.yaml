# Carries the networks of laf_paper_gpu over to the default matcher, on a GPU: pass their folder as --start-from.
matcher: sgm
models:
  laf: {caution: &caution [1.0, 1.0, 1.0, 0.5, 0.5, 0.4, 0.4]}
  ccnn: {caution: *caution}
schedule: {steps: 3000, minutes: 240, learning_rate: 0.0015, weight_decay: 0.03}
supply: {batch: 6, height: 96, width: 320, reuse: 5, match_reuse: 2, real_share: 0.35, hopeless_share: 0.12}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
