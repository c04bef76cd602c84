# The curves that turn hand-crafted measures into probabilities.
matcher: sgm
models: {mmn: {}, pkr: {}, pkrn: {}, wmn: {}, lrc: {}, lrd: {}, var: {}, mdd: {}, da: {}}
schedule: {steps: 250, minutes: 30, learning_rate: 0.1}
supply: {batch: 3, height: 128, width: 512, reuse: 4, hopeless_share: 0.02}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
