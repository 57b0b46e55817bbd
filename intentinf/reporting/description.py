"""What a data set holds, for a look before anyone trains on it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size
from scipy import sparse

from intentinf.data.config import EventsConfig
from intentinf.data.labels import counted, listed
from intentinf.data.loading import load_sequences
from intentinf.data.schema import CATEGORICAL
from intentinf.data.sequences import TRAIN, UNLABELLED, VALIDATION, Sequences
from intentinf.errors import InputError

_TELLING_PER_INTENTION = 3
_NEARLY_NONE = 0.1  # of the changes of intention that chance would give


def split_counts(sequences: Sequences) -> pd.DataFrame:
    """Columns split, intention, sequences and examples. An example is a prefix and its next action.

    The empty prefix counts, so a sequence has as many examples as actions.
    """
    lengths = _by_cell(sequences).assign(length=sequences.actions.lengths)
    cells = lengths.groupby(["split", "intention"], observed=True)["length"]
    counts = cells.agg(sequences="size", examples="sum").reset_index()
    return counts.astype({"split": str, "intention": str})


def telling_actions(
    sequences: Sequences, per_intention: int = _TELLING_PER_INTENTION
) -> pd.DataFrame:
    """The actions that best tell each intention from the others, and how often they are taken.

    They are chosen on training data: by the share of the intention's sequences that have the
    action, less that share among the other intentions'. A row gives an `action`, the intention it
    `tells`, and its `count` in the `sequences` of one `split` and `intention`.
    """
    counts = _action_counts(sequences)
    chosen = _most_telling(sequences, counts, per_intention)
    cells = split_counts(sequences)
    keys = pd.MultiIndex.from_frame(cells[["split", "intention"]])
    cell_of = keys.get_indexer(pd.MultiIndex.from_frame(sequences.table[["split", "intention"]]))
    totals = _summed(counts[:, [action for _, action in chosen]], cell_of, len(cells))
    rows = [
        (sequences.action_names[action], sequences.intentions[tells], split, intention, count, size)
        for (tells, action), column in zip(chosen, totals.T, strict=True)
        for (split, intention), size, count in zip(keys, cells["sequences"], column, strict=True)
        if split != UNLABELLED
    ]
    columns = ["action", "tells", "split", "intention", "count", "sequences"]
    return pd.DataFrame(rows, columns=columns)


def describe_dataset(config: Any) -> str:
    """`describe`, also for a log that can be read and not trained on."""
    try:
        sequences = load_sequences(config)
    except InputError as error:
        sequences = load_sequences(config, for_training=False)
        if "split" not in sequences.schema.columns and isinstance(config, EventsConfig):
            sequences = sequences.assign(
                split=np.where(sequences.labels < 0, UNLABELLED, "labelled")
            )
        return f"{describe(sequences)}\n\nThis can be predicted, but not trained on: {error}"
    return "\n\n".join(filter(None, [describe(sequences), _giveaways(sequences, config)]))


def describe(sequences: Sequences) -> str:
    sections = [_overview(sequences), _count_table(sequences), _length_table(sequences)]
    actions = sequences.actions
    if (repeated := np.mean(actions.values == actions.lagged(1, fill=-1))) > 0.5:
        sections.append(
            f"{repeated:.0%} of the rows repeat the action before. If they are frames, set "
            "dataset.merge_repeats=true."
        )
    if sequences.is_training.any():
        sections += [_telling(sequences), _against_training(sequences)]
    return "\n\n".join(filter(None, sections))


def _by_cell(sequences: Sequences) -> pd.DataFrame:
    """Each sequence's split and intention, as categories in the order to show them."""
    first = {TRAIN: 0, VALIDATION: 1, UNLABELLED: 3}
    splits = sorted(sequences.table["split"].unique(), key=lambda name: (first.get(name, 2), name))
    return pd.DataFrame(
        {
            "split": pd.Categorical(sequences.table["split"], splits),
            "intention": pd.Categorical(sequences.table["intention"], [*sequences.intentions, ""]),
        }
    )


def _action_counts(sequences: Sequences) -> sparse.csr_array:
    """Sequences × actions."""
    actions = sequences.actions
    ones = np.ones(len(actions.values), dtype=np.int64)
    shape = (len(sequences), len(sequences.action_names))
    return sparse.csr_array((ones, (actions.owners, actions.values)), shape=shape)


def _summed(counts: sparse.csr_array, groups: np.ndarray, n_groups: int) -> np.ndarray:
    rows = np.arange(len(groups))
    members = sparse.csr_array((np.ones_like(rows), (groups, rows)), shape=(n_groups, len(rows)))
    return (members @ counts).toarray()


def _shares(sequences: Sequences, counts: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Intentions × actions: the share of its training sequences with it, and of the others'."""
    training = np.flatnonzero(sequences.is_training)
    labels = sequences.labels[training]
    having = _summed(counts[training].sign(), labels, len(sequences.intentions))
    sizes = np.bincount(labels, minlength=len(sequences.intentions))[:, None]
    others = (having.sum(axis=0) - having) / np.maximum(len(labels) - sizes, 1)
    return having / np.maximum(sizes, 1), others


def _most_telling(
    sequences: Sequences, counts: sparse.csr_array, most: int
) -> list[tuple[int, int]]:
    """Pairs of an intention and an action. An action tells only the intention it suits best."""
    if not sequences.is_training.any():
        return []
    own, others = _shares(sequences, counts)
    gaps = own - others
    best = gaps.argmax(axis=0)
    pairs = []
    for intention, gap in enumerate(gaps):
        suited = np.flatnonzero((best == intention) & (gap > 0))
        ranked = suited[np.argsort(-gap[suited], kind="stable")]
        pairs += [(intention, int(action)) for action in ranked[:most]]
    return pairs


def _overview(sequences: Sequences) -> str:
    users = set(sequences.table["user"].unique()) - {""}
    totals = [
        counted(len(sequences), "sequence"),
        counted(len(sequences.actions.values), "event"),
        counted(len(np.unique(sequences.actions.values)), "distinct action"),
        counted(len(sequences.intentions), "intention"),
        counted(len(users), "virtual user" if sequences.virtual_users else "user"),
    ]
    lines = [
        f"{sequences.name}{' (simulated)' if sequences.simulated else ''}: {', '.join(totals)}"
    ]
    if sequences.unused:
        lines.append(
            f"Unused columns: {listed(sequences.unused)}; dataset.feature_columns names those to "
            "learn from."
        )
    if own := list(sequences.table.columns[4:]):
        lines.append(f"Other columns with one value in each sequence: {listed(own)}.")
    return "\n".join(filter(None, [lines[0], str(sequences.schema), *lines[1:], *sequences.notes]))


def _count_table(sequences: Sequences) -> str:
    cells = _by_cell(sequences)
    counts = pd.crosstab(cells["intention"], cells["split"])
    rows = [(_printable(name) or "(none)", *row) for name, *row in counts.itertuples()]
    return _table(("Sequences", *counts.columns), [*rows, ("(all)", *counts.sum())])


def _length_table(sequences: Sequences) -> str:
    lengths = pd.Series(sequences.actions.lengths).groupby(
        _by_cell(sequences)["split"], observed=True
    )
    rows = [(split, each.min(), f"{each.median():g}", each.max()) for split, each in lengths]
    return _table(("Lengths", "shortest", "median", "longest"), rows)


def _telling(sequences: Sequences) -> str:
    counts = _action_counts(sequences)
    own, others = _shares(sequences, counts)
    rows = [
        (
            _printable(f"{sequences.intentions[intention]}: {sequences.action_names[action]}"),
            f"{own[intention, action]:.0%}",
            f"{others[intention, action]:.0%}",
        )
        for intention, action in _most_telling(sequences, counts, _TELLING_PER_INTENTION)
    ]
    header = ("Telling actions in training", "in its sequences", "in the others'")
    return _table(header, rows) if rows else ""


def _against_training(sequences: Sequences) -> str:
    training, predicted = (
        sequences.actions.take(m) for m in (sequences.is_training, ~sequences.is_training)
    )
    if not len(predicted):
        return "No sequence is left to test on."
    unseen = np.setdiff1d(predicted.values, training.values)
    names = f": {listed(sequences.action_names[code] for code in unseen)}" if len(unseen) else ""
    known = {sequence.tobytes() for sequence in training}
    repeats = sum(sequence.tobytes() in known for sequence in predicted)
    return (
        f"Actions unseen in training: {len(unseen):,}{names}\n"
        f"Test sequences that also occur in training: {repeats:,} of {len(predicted):,}"
    )


def _giveaways(sequences: Sequences, config: Any) -> str:
    """Reads the log once more, with every column that could be a feature as text."""
    if not (columns := [*sequences.schema.features, *sequences.unused]):
        return ""
    schema = replace(sequences.schema, features=dict.fromkeys(columns, CATEGORICAL))
    whole = load_sequences(replace(config, feature_columns=None), for_training=False, saved=schema)
    whole = whole.take(whole.labels >= 0)
    first = whole.features.groupby(whole.actions.owners).first()
    if not (found := [name for name in first if _tells_label(first[name], whole.labels)]):
        return ""
    return (
        f"These columns alone give the intention away: {listed(found)}. Use one as a feature only "
        "if a live system would know it from the first action on."
    )


def _tells_label(cells: pd.Series, labels: np.ndarray) -> bool:
    """Sorted by such a column, neighbours share their intention. That finds codes, measurements
    and file names alike."""
    cells = cells.dropna().sample(frac=1, random_state=0).astype(str)
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    order = (cells if numbers.isna().any() else numbers).sort_values(kind="stable").index
    counts = np.unique(labels[order], return_counts=True)[1]
    fewest, by_chance = len(counts) - 1, len(order) - counts @ counts / max(len(order), 1)
    changes = np.count_nonzero(np.diff(labels[order]))
    is_testable = 2 * len(order) >= len(labels) and by_chance > 2 * fewest > 0
    return bool(is_testable and changes - fewest <= _NEARLY_NONE * (by_chance - fewest))


def _printable(label: str) -> str:
    """A label must not steer the terminal, and what is odd in it should show."""
    return label if label.isprintable() else repr(label)


def _table(header: tuple[Any, ...], rows: list[tuple[Any, ...]]) -> str:
    cells = [list(map(str, row)) for row in (header, *rows)]
    first, *widths = (max(map(cell_len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([set_cell_size(name, first), *map(str.rjust, numbers, widths)])
        for name, *numbers in cells
    )
