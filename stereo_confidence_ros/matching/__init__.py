"""Rectified pairs in, `Match` out."""

from .catalogue import MatcherModel, load_matcher, matcher_signature
from .match import Match, Matcher, Needs

__all__ = ["Match", "Matcher", "MatcherModel", "Needs", "load_matcher", "matcher_signature"]
