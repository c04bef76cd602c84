"""Measuring the pipeline: accuracy against ground truth, and speed."""
