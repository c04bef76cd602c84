"""Matchers that are networks: GraftNet, AMSN and MC-CNN."""
