"""Rectified pairs in, `Match` out."""

from .match import Match, Matcher, Needs
from .profile import PROFILES
from .sgm import Sgm, scaled_search

__all__ = ["Match", "Matcher", "Needs", "make_matcher", "scaled_search"]


def make_matcher(name: str, needs: Needs) -> Matcher:
    return Sgm(PROFILES[name], needs)
