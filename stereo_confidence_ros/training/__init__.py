"""One trainer, and one task and recipe per kind of model. Needs the `train` extra."""
