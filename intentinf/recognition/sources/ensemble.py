"""A model's sources as one, and the check of a user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from intentinf.bayes.evidence import POOLED, Evidence
from intentinf.data.sequences import GAP, UNSEEN, Sequences
from intentinf.devices import seeded
from intentinf.errors import InputError
from intentinf.networks.building import build
from intentinf.recognition.cues import Cues
from intentinf.recognition.pooling import Kinds
from intentinf.recognition.sources.interface import Observation, Source, map_state
from intentinf.recognition.sources.networks import Networks

Description = Mapping[str, Any]  # `_target_` and options, as `build` takes them


class Sources(nn.Module):
    """The networks and the other sources of a model. An action that they never saw is passed over:
    no source reads it, and its evidence is 0."""

    is_known: Tensor  # by action; the last entry is for UNSEEN

    def __init__(self, networks: Networks, others: Sequence[Description]) -> None:
        super().__init__()
        sizes = {"n_intentions": networks.n_intentions, "cues": networks.cues}
        with seeded(0):
            built = [
                build(description, Source, networks.n_actions, **sizes) for description in others
            ]
        if nameless := [type(each).__name__ for each in built if not hasattr(each, "names")]:
            raise InputError(f'The source {nameless[0]} needs `names`, as in names = ("mine",).')
        self.each: tuple[Source, ...] = (networks, *(source for source in built if source.names))
        self.parts = nn.ModuleList(self.each)
        self.descriptions = others
        self.names = tuple(name for source in self.each for name in source.names)
        if len({*self.names, POOLED}) <= len(self.names):
            raise InputError(f"Sources need names of their own, but are {', '.join(self.names)}.")
        self.register_buffer("is_known", torch.zeros(networks.n_actions + 1, dtype=torch.bool))

    @property
    def networks(self) -> Networks:
        return cast(Networks, self.each[0])

    @property
    def cues(self) -> Cues:
        return self.networks.cues

    @cached_property
    def kinds(self) -> Kinds:
        cues = [name.partition(":")[2] for name in self.names]
        return Kinds(
            np.array([source.classifies for source in self.each for _ in source.names]),
            np.array(
                [self.cues.names.index(cue) if cue in self.cues.names else -1 for cue in cues]
            ),
            self.cues.names,
        )

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The names on each cue, and then those on the actions, by number."""
        return [np.flatnonzero(self.kinds.cue == cue) for cue in [*range(len(self.cues.each)), -1]]

    @property
    def are_built_in(self) -> bool:
        parts = *self.each, self.networks.jobs[0][0]
        return all(type(part).__module__.startswith("intentinf.") for part in parts)

    def fit(self, sequences: Sequences) -> Self:
        self.is_known[:-1] = torch.tensor(
            sequences.alternatives.totals(self.networks.n_actions) > 0
        )
        with seeded(0):
            for source in self.each:
                source.fit(sequences)
        return self.eval().requires_grad_(False)

    @torch.no_grad()
    def read(self, sequences: Sequences) -> Evidence:
        """The sequences' actions and cues must be encoded as the model's."""
        tokens, n_intentions = sequences.actions, self.networks.n_intentions
        is_known = self.is_known.numpy()[tokens.values]
        steps = np.zeros((len(is_known), len(self.names), n_intentions))
        if is_known.any():
            known = sequences.where(is_known)
            steps[is_known] = np.concatenate([source.read(known) for source in self.each], axis=1)
        if not np.isfinite(steps[:, 1:]).all():
            raise InputError("A source gave evidence that is not finite; smooth its probabilities.")
        table = sequences.table.rename(columns={"intention": "true_intention"})
        actions = tokens.like(np.where(is_known, tokens.values, UNSEEN))
        return Evidence(tokens.like(steps), self.names, sequences.intentions, table, actions)

    def start(self) -> tuple[Any, ...]:
        return tuple(source.start() for source in self.each)

    def step(
        self, state: tuple[Any, ...], observation: Observation, *, all_known: bool
    ) -> tuple[Tensor, Any]:
        """Streams × names × intentions, and the next state."""
        is_known = self.is_known[observation.action]
        observation = observation._replace(action=observation.action.clamp(min=0))
        steps = (each.step(own, observation) for each, own in zip(self.each, state, strict=True))
        evidence, following = zip(*steps, strict=True)

        def if_known(new: Any, old: Any) -> Any:
            choose = torch.where if isinstance(new, Tensor) else np.where
            return choose(is_known.view(-1, *[1] * (new.ndim - 1)), new, old)

        joined = torch.cat(evidence, dim=1).double()
        if all_known:
            return joined, following
        return if_known(joined, 0.0), map_state(if_known, following, state)


@torch.no_grad()
def check_sources(descriptions: Sequence[Description]) -> tuple[str, ...]:
    """The kinds of evidence. A user's source must stream, and reload, as it reads."""
    random, intentions = np.random.default_rng(0), ("a", "b", "c")
    actions = [random.choice(list("vwxyz"), length).tolist() for length in range(3, 33)]
    rows = [{"sequence_id": str(n), "intention": intentions[n % 3]} for n in range(len(actions))]
    sequences = Sequences.from_lists("made up", actions, rows, intentions)
    gaps = random.exponential(size=len(sequences.steps)).astype(np.float32)
    sequences = replace(sequences, steps=sequences.steps.assign(**{GAP: gaps}))
    networks = Networks(5, len(intentions), Cues.of_training(sequences), [])
    sequences = networks.cues.encode(sequences)
    sources, blanks = (Sources(networks, descriptions) for _ in range(2))
    for source, blank in zip(sources.fit(sequences).each[1:], blanks.eval().each[1:], strict=True):
        name, shape = type(source).__name__, (len(sequences.steps), len(source.names), 3)
        if (streamed := Source.read(source, sequences)).shape != shape:
            raise InputError(
                f"{name}.step must give streams × names × intentions; with {shape[1]} names and "
                f"3 intentions, its last axes were {streamed.shape[1:]}."
            )
        if not np.allclose(source.read(sequences), streamed, atol=1e-4):
            raise InputError(f"{name}.read differs from step; does it see later steps?")
        try:
            blank.load_state_dict(source.state_dict())
            is_kept = np.allclose(blank.read(sequences), streamed, atol=1e-4)
        except (AttributeError, LookupError, RuntimeError, TypeError):
            is_kept = False
        if not is_kept:
            raise InputError(
                f"A saved {name} would lose what it learnt; keep that in buffers, made with "
                "register_buffer in __init__."
            )
    return tuple(dict.fromkeys(name.partition(":")[0] for name in sources.names))
