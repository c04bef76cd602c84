# The shipped sgm_paper.laf_fast.
stages: [laf_fast_released, laf_fast_transfer]
