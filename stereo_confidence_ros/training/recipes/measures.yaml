# The curves that turn hand-crafted measures into probabilities.
matcher: sgm
models: {mmn: {}, pkr: {}, pkrn: {}, wmn: {}, lrc: {}, lrd: {}, var: {}, mdd: {}, da: {}}
schedule: {steps: 400, minutes: 30, learning_rate: 0.08}
supply: {batch: 4, height: 192, width: 512, reuse: 2, hopeless_share: 0.02}
leave_out: [Art, teddy]  # Middlebury 2014 repeats these two
