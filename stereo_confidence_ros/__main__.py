"""`python -m stereo_confidence_ros` is `stereo-confidence`, in a form that torchrun can start."""

import sys

from .cli.main import main

sys.exit(main())
