# The shipped sgm.laf and sgm.ccnn.
stages: [laf_paper, laf]
