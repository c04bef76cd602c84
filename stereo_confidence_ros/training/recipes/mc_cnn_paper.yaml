# One hand-crafted measure for MC-CNN without SGM, a baseline that is slow to run.
matcher: mc_cnn_paper
models: {pkr: {}}
schedule: {steps: 120, minutes: 30, learning_rate: 0.15}
supply: {batch: 2, height: 64, width: 320, reuse: 2, hopeless_share: 0.02, widest_range: 64}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
