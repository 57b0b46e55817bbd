"""Which actions, pauses and features a stream's log odds came from."""

from collections.abc import Iterable, Sequence

import numpy as np

from intentinf.recognition.hypotheses import Advanced


class Reasons:
    """A cause is a phrase and one source's evidence on it."""

    def __init__(self, parts: np.ndarray, causes: Iterable[tuple[str, int]] = ()) -> None:
        self.parts = parts  # hypotheses × causes × intentions
        self.causes = {(phrase, source): row for row, (phrase, source) in enumerate(causes)}

    def add(self, phrases: Sequence[str], advanced: Advanced) -> None:
        """There is a phrase for each source, or none if the step said nothing."""
        causes, parts, weighed = self.causes, self.parts, advanced.weighed
        rows = [
            causes.setdefault(cause, len(causes))
            for cause in zip(phrases, range(len(phrases)), strict=True)
        ]
        if len(weighed) > 1 or len(causes) > parts.shape[1]:
            grown = np.zeros((len(parts) + 1, len(causes), parts.shape[2]), parts.dtype)
            grown[:-1, : parts.shape[1]] = parts
            self.parts = grown[advanced.origins]
        self.parts[:, rows] += weighed[:, : len(rows)]

    def log_odds(
        self, pair: Sequence[int], pooled: Sequence[np.ndarray], classifies: np.ndarray
    ) -> dict[str, float]:
        """Under the likeliest hypothesis, parts that add up to one intention's log odds against
        another, the prior aside."""
        (first, second), (total, scale, tailed) = pair, pooled
        sources = np.array([source for _, source in self.causes], dtype=np.int64)
        parts = (self.parts[0, :, first] - self.parts[0, :, second]) * scale[sources]
        for chosen, whole in ((~classifies[sources], tailed), (slice(None), total)):
            margin = parts[chosen].sum()
            parts[chosen] *= (whole[first] - whole[second]) / margin if abs(margin) > 1e-9 else 0
        found: dict[str, float] = {}
        for (phrase, _), part in zip(self.causes, parts.tolist(), strict=True):
            found[phrase] = found.get(phrase, 0) + part
        return found
