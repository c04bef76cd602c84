# The shipped sgm_paper.laf.
stages: [laf_paper, laf_planes]
