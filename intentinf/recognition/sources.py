"""Sources of evidence: what one is, the built-in ones, and a model's set of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from intentinf.bayes.evidence import NETWORK, POOLED, Evidence
from intentinf.data.ragged import Ragged
from intentinf.data.sequences import UNSEEN, Sequences
from intentinf.errors import InputError
from intentinf.networks.batches import PADDING, Batcher, by_length
from intentinf.networks.building import build
from intentinf.networks.interface import Network, Stream
from intentinf.networks.ngram import NGram, SizedByData

Description = Mapping[str, Any]  # `_target_` and options, as `build` takes them

_LOGITS_PER_BATCH = 400_000  # small enough to stay in the processor's cache
_CELLS_PER_BATCH = 100_000  # steps × intentions
_SMOOTHING = 2.0  # pseudo-counts: bigrams lean on unigrams, and those on all intentions together


class Observation(NamedTuple):
    """One step of each of a batch of streams."""

    action: Tensor  # an index into the model's actions, or UNSEEN

    @classmethod
    def at(cls, sequences: Sequences, steps: np.ndarray) -> Self:
        return cls(torch.as_tensor(sequences.actions.values[steps]))


def map_state(change: Callable[..., Any], *states: Any) -> Any:
    """Apply `change` to the arrays at each place of these states.

    A state is an array with a row for each stream, or a tuple of states.
    """
    if not isinstance(states[0], tuple):
        return change(*states)
    parts = [map_state(change, *part) for part in zip(*states, strict=True)]
    return getattr(type(states[0]), "_make", tuple)(parts)


class Source(SizedByData):
    """Gives a log likelihood for each intention at each step, from that step and those before it.

    It is built as `cls(n_actions, n_intentions, **options)`, keeps what it learns in buffers, and
    never sees an action that training lacked. Only `names`, `fit` and `step` are required.
    """

    names: tuple[str, ...]  # one for each kind of evidence that it gives

    def fit(self, sequences: Sequences) -> None:
        """Learn from `sequences.actions` and `sequences.labels`. It is called once."""
        raise NotImplementedError

    def start(self) -> Any:
        """The state of one stream before its first step: see `map_state`."""
        return ()

    def step(self, state: Any, observation: Observation) -> tuple[Tensor, Any]:
        """Streams × names × intentions, and the next state. The given one must stay as it is."""
        raise NotImplementedError

    def read(self, sequences: Sequences) -> np.ndarray:
        """Steps × names × intentions, as `step` gives them. Override it where that is faster."""
        order = np.argsort(-sequences.lengths, kind="stable")
        starts, lengths = sequences.actions.offsets[order], sequences.lengths[order]
        state = map_state(lambda part: part[[0] * len(order)], self.start())
        places, found = [], []
        for position in range(lengths[0]):
            going_on = slice(np.count_nonzero(lengths > position))
            places.append(starts[going_on] + position)
            state = map_state(itemgetter(going_on), state)
            evidence, state = self.step(state, Observation.at(sequences, places[-1]))
            found.append(evidence)
        return torch.cat(found).numpy()[np.argsort(np.concatenate(places))]


class Networks(Source):
    """`jobs[job][fold]`: a job per intention, or one shared. The folds' logits are averaged."""

    names = (NETWORK,)

    def __init__(
        self, n_actions: int, n_intentions: int, jobs: Sequence[Sequence[Network]]
    ) -> None:
        super().__init__()
        self.n_actions, self.n_intentions, self.jobs = n_actions, n_intentions, jobs
        self.weights = nn.ModuleList(map(nn.ModuleList, jobs))

    def of_fold(self, fold: int) -> Self:
        return type(self)(self.n_actions, self.n_intentions, [[job[fold]] for job in self.jobs])

    def fit(self, sequences: Sequences) -> None:
        """They come trained, by jobs of their own."""

    def start(self) -> tuple[Tensor, Any]:
        """A state begins with streams × intentions × actions log probabilities of what follows."""
        return self._advance(self._stream.start(), torch.tensor([self.n_actions]))

    def step(self, state: tuple[Tensor, Any], observation: Observation) -> tuple[Tensor, Any]:
        log_next, memory = state
        taken = observation.action[:, None, None].expand(-1, self.n_intentions, 1)
        return log_next.gather(2, taken).mT, self._advance(memory, observation.action)

    def read(self, sequences: Sequences) -> np.ndarray:
        evidence = np.empty((len(sequences.steps), 1, self.n_intentions))
        for steps, inputs, targets in self._batches(sequences.actions):
            scored, taken = targets != PADDING, targets.clamp(min=0)[..., None]
            for intention, log_p in enumerate(self._predict(inputs)):
                evidence[steps, 0, intention] = log_p.gather(-1, taken)[..., 0][scored].numpy()
        return evidence

    def likeliest(self, tokens: Ragged, weights: np.ndarray) -> np.ndarray:
        """The action expected at each step, given steps × intentions weights."""
        likeliest = np.empty_like(tokens.values)
        for steps, inputs, targets in self._batches(tokens):
            mixture = sum(
                log_p[targets != PADDING].exp().numpy() * weights[steps, intention, None]
                for intention, log_p in enumerate(self._predict(inputs))
            )
            likeliest[steps] = np.argmax(mixture, axis=1)
        return likeliest

    @cached_property
    def _stream(self) -> Stream:
        return type(self.jobs[0][0]).stream([network for job in self.jobs for network in job])

    def _advance(self, memory: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        logits, memory = self._stream.step(memory, tokens)
        by_job = logits.unflatten(0, (len(self.jobs), -1)).mean(1)
        return by_job.transpose(0, 1).flatten(1, 2).log_softmax(-1), memory

    def _batches(self, tokens: Ragged) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        batcher = Batcher(tokens, self.n_actions)
        for group in by_length(tokens.lengths, _LOGITS_PER_BATCH // max(self.n_actions, 100)):
            batch = batcher.batch(tokens.offsets[group], tokens.lengths[group])
            yield tokens.steps_of(group), *batch

    def _predict(self, inputs: Tensor) -> Iterator[Tensor]:
        """For each intention in turn, batch × time × actions log probabilities."""
        for job in self.jobs:
            for logits in zip(*(each.for_each_intention(inputs) for each in job), strict=True):
                yield torch.stack(logits).mean(0).log_softmax(-1)


class Counts(Source):
    """How much each intention did each action, and did it after each other action.

    Early and first-time actions count most, because the answer is open while they happen, and a
    loop should not speak louder than a choice.
    """

    names = ("unigram", "bigram")
    anyone: Tensor

    def __init__(self, n_actions: int, n_intentions: int) -> None:
        super().__init__()
        self.model = NGram(n_actions, order=2, smoothing=_SMOOTHING)
        self._groups = torch.arange(n_intentions)[:, None] * self.model.group_size
        self.register_buffer("anyone", torch.zeros(n_actions))

    def fit(self, sequences: Sequences) -> None:
        tokens = sequences.actions
        weights = 1 / ((1 + tokens.positions) * (1 + tokens.repeats()))
        previous = tokens.lagged(1, fill=self.model.n_actions)
        self.tally(
            *map(torch.tensor, (previous, tokens.values, sequences.labels[tokens.owners], weights))
        )

    def tally(self, previous: Tensor, actions: Tensor, intentions: Tensor, weights: Tensor) -> None:
        contexts = self.model.contexts(previous[:, None]) + self._groups[intentions]
        self.model.tally(contexts + actions[:, None], weights[:, None])
        done = torch.bincount(actions, weights, self.model.n_actions) + 0.5
        self.anyone = done / done.sum()

    def start(self) -> Tensor:
        """The state is the token before."""
        return torch.tensor([self.model.n_actions])

    def step(self, state: Tensor, observation: Observation) -> tuple[Tensor, Tensor]:
        contexts = self.model.contexts(state[:, None, None]) + self._groups
        action = observation.action[:, None]
        by_order = self.model.probabilities(contexts, action, self.anyone[action])
        return torch.stack(by_order, dim=1).log(), observation.action

    def read(self, sequences: Sequences) -> np.ndarray:
        tokens, base = sequences.actions, self.model.base
        pairs = tokens.lagged(1, fill=self.model.n_actions) * base + tokens.values
        distinct, places = np.unique(pairs, return_inverse=True)
        parts = torch.as_tensor(distinct).split(_CELLS_PER_BATCH // len(self._groups))
        found = [self.step(part // base, Observation(part % base))[0] for part in parts]
        return torch.cat(found).numpy()[places]


class Sources(nn.Module):
    """The networks and the other sources of a model. An action that they never saw is passed over:
    no source reads it, and its evidence is 0."""

    is_known: Tensor  # by action; the last entry is for UNSEEN

    def __init__(self, networks: Networks, others: Sequence[Description]) -> None:
        super().__init__()
        sizes = networks.n_actions, networks.n_intentions
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            built = [build(description, Source, *sizes) for description in others]
        if nameless := [type(each).__name__ for each in built if not hasattr(each, "names")]:
            raise InputError(f'The source {nameless[0]} needs `names`, as in names = ("mine",).')
        self.each: tuple[Source, ...] = (networks, *built)
        self.parts = nn.ModuleList(self.each)
        self.descriptions = others
        self.names = tuple(name for source in self.each for name in source.names)
        if len({*self.names, POOLED}) <= len(self.names):
            raise InputError(f"Sources need names of their own, but are {', '.join(self.names)}.")
        self.register_buffer("is_known", torch.zeros(networks.n_actions + 1, dtype=torch.bool))

    @property
    def networks(self) -> Networks:
        return cast(Networks, self.each[0])

    def fit(self, sequences: Sequences) -> Self:
        self.is_known[np.unique(sequences.actions.values)] = True
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            for source in self.each:
                source.fit(sequences)
        return self.eval().requires_grad_(False)

    @torch.no_grad()
    def read(self, sequences: Sequences) -> Evidence:
        """The sequences' actions must be encoded as the model's."""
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

    def step(self, state: tuple[Any, ...], observation: Observation) -> tuple[Tensor, Any]:
        """Streams × names × intentions, and the next state."""
        is_known = self.is_known[observation.action]
        observation = observation._replace(action=observation.action.clamp(min=0))
        steps = (each.step(own, observation) for each, own in zip(self.each, state, strict=True))
        evidence, following = zip(*steps, strict=True)

        def if_known(new: Any, old: Any) -> Any:
            choose = torch.where if isinstance(new, Tensor) else np.where
            return choose(is_known.view(-1, *[1] * (new.ndim - 1)), new, old)

        joined = if_known(torch.cat(evidence, dim=1).double(), 0.0)
        return joined, map_state(if_known, following, state)


@torch.no_grad()
def check_sources(descriptions: Sequence[Description]) -> tuple[str, ...]:
    """The names of all evidence. A user's source must stream, and reload, as it reads."""
    random, intentions = np.random.default_rng(0), ("a", "b", "c")
    actions = [random.choice(list("vwxyz"), length).tolist() for length in range(3, 33)]
    rows = [{"sequence_id": str(n), "intention": intentions[n % 3]} for n in range(len(actions))]
    sequences = Sequences.from_lists("made up", actions, rows, intentions)
    sources, blanks = (Sources(Networks(5, len(intentions), []), descriptions) for _ in range(2))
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
    return sources.names
