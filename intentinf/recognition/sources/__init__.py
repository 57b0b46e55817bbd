"""Sources of evidence: what one is, the built-in ones, and a model's set of them."""

from intentinf.recognition.sources.interface import Observation, Source

__all__ = ["Observation", "Source"]
