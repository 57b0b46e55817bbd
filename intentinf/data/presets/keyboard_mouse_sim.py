"""A simulation of the text formatting study. The study's own rules are not public; ours overlap."""

from dataclasses import dataclass, replace
from itertools import product
from random import Random
from typing import Self

from intentinf.data.config import KeyboardMouseSimConfig
from intentinf.data.sequences import TEST, TRAIN, Sequences

ACTIONS = ("bold", "italic", "underline", "size", "font", "indent", "alignment")
TITLE, SUBTITLE, PARAGRAPH = range(3)
DOCUMENT = (TITLE, SUBTITLE, PARAGRAPH, SUBTITLE, PARAGRAPH, SUBTITLE, PARAGRAPH)
# The formatting that the title, a subtitle and a paragraph get.
RULES = {
    "rule_1": ("bold size alignment", "bold size", "font indent"),
    "rule_2": ("bold size alignment", "italic size", "font alignment"),
    "rule_3": ("bold size underline", "bold underline", "font indent"),
    "rule_4": ("size font alignment", "italic underline", "indent alignment"),
    "rule_5": ("bold italic size", "bold font", "size indent"),
    "rule_6": ("underline size font", "italic size", "italic indent"),
    "rule_7": ("bold font alignment", "underline size", "font alignment size"),
}


def load(config: KeyboardMouseSimConfig, *, for_training: bool = True) -> Sequences:
    actions, rows = [], []
    for number in range(1, config.n_train_users + config.n_test_users + 1):
        rng = Random(f"{config.seed} {number}")
        participant = _Participant.draw(rng)
        user = f"P{number:02}"
        for rule, repeat in product(RULES, range(1, config.n_repeats + 1)):
            is_hurried = config.conditions and repeat % 2 == 0
            actions.append((participant.hurried if is_hurried else participant).format(rule, rng))
            condition = (
                {"condition": "hurried" if is_hurried else "calm"} if config.conditions else {}
            )
            rows.append(
                {
                    "sequence_id": f"{user}-{rule}-{repeat}",
                    "user": user,
                    "split": TRAIN if number <= config.n_train_users else TEST,
                    "intention": rule,
                    **condition,
                }
            )
    return Sequences.from_lists(config.name, actions, rows, tuple(RULES), simulated=True)


@dataclass(frozen=True)
class _Participant:
    parts: tuple[int, ...]  # the order in which they work through the document
    reach: dict[str, float]  # which commands they tend to use first
    slip_rate: float
    omission_rate: float
    resize_rate: float  # the chance of changing a size once more

    @classmethod
    def draw(cls, rng: Random) -> Self:
        like_parts_together = tuple(sorted(DOCUMENT, reverse=rng.random() < 0.3))
        return cls(
            parts=DOCUMENT if rng.random() < 0.6 else like_parts_together,
            reach={action: rng.random() for action in ACTIONS},
            slip_rate=rng.uniform(0.02, 0.12),
            omission_rate=rng.uniform(0.0, 0.1),
            resize_rate=rng.uniform(0.1, 0.5),
        )

    @property
    def hurried(self) -> Self:
        return replace(self, slip_rate=3 * self.slip_rate, omission_rate=3 * self.omission_rate)

    def format(self, rule: str, rng: Random) -> list[str]:
        actions: list[str] = []
        for part in self.parts:
            needed = RULES[rule][part].split()
            for action in sorted(needed, key=lambda name: rng.gauss(self.reach[name], 0.2)):
                if rng.random() < self.slip_rate:
                    actions += [rng.choice(ACTIONS)] * 2  # a wrong command, and its undoing
                if actions and rng.random() < self.omission_rate:
                    continue
                actions.append(action)
                while action == "size" and rng.random() < self.resize_rate:
                    actions.append(action)
        return actions
