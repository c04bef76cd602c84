"""Rectified pairs in, `Match` out."""

import json

from .match import Match, Matcher, Needs
from .profile import BAND_ROWS, LEAD_IN_ROWS, PROFILES
from .sgm import Sgm

__all__ = ["Match", "Matcher", "Needs", "make_matcher", "matcher_signature"]


def make_matcher(name: str, needs: Needs) -> Matcher:
    return Sgm(PROFILES[name], needs)


def matcher_signature(name: str) -> str:
    """Everything that shapes a matcher's costs. Confidence is calibrated for one signature only."""
    return json.dumps({**vars(PROFILES[name]), "band_rows": BAND_ROWS, "lead_in_rows": LEAD_IN_ROWS})
