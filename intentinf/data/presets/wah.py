"""Watch-And-Help (Puig et al. 2021), in the layout of its watch_data.zip."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import ijson

from intentinf.data.config import PAPER_ACTIVITIES, WAH_ACTIVITIES, WahConfig
from intentinf.data.formats.folders import existing_path
from intentinf.data.formats.opening import members, reading
from intentinf.data.labels import counted, listed, quoted
from intentinf.data.sequences import TRAIN, Sequences
from intentinf.data.sequences_file import read_sequences, save_sequences
from intentinf.data.splits import check_trainable, deal_to_virtual_users
from intentinf.environment import cache_dir
from intentinf.errors import InputError

logger = logging.getLogger(__name__)

URL = "http://virtual-home.org/release/watch_and_help/watch_data.zip"
SPLITS = {"train": TRAIN, "test": "test1", "new_test": "test2"}
# In the order of WAH_ACTIVITIES. Episodes were counted in public files derived from the data set.
PUBLISHED_EPISODES = {
    TRAIN: (1375, 638, 891, 1022, 1375),
    "test1": (93, 229, 278, 360, 62),
    "test2": (9, 46, 52, 0, 0),
}
# Table 1 of Shi, Bürkner and Bulling.
PUBLISHED_EXAMPLES = {
    TRAIN: (52752, 24306, 40786),
    "test1": (3443, 8591, 11557),
    "test2": (275, 2149, 2670),
}
_FILE = "gather_data_actiongraph_{}.json"
_NAME = re.compile(r"logs_agent_\d+_([a-z_]+?)(_\d+)?")
_READER_VERSION = 1  # raise it when the same files should give other sequences


def load(config: WahConfig, *, for_training: bool = True) -> Sequences:
    path = existing_path(config.path, config.name, f"the file {URL}, or its folder")
    sequences = _cached(path).among(WAH_ACTIVITIES if config.all_activities else PAPER_ACTIVITIES)
    if for_training:
        check_trainable(sequences, path)
    return deal_to_virtual_users(sequences, config.seed).noting(*_beside_published(sequences))


def _cached(path: Path) -> Sequences:
    files = sorted(path.rglob(_FILE.format("*"))) if path.is_dir() else [path]
    stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    key = hashlib.sha256(repr((_READER_VERSION, stamps)).encode()).hexdigest()[:16]
    cache = cache_dir() / "wah" / f"{key}.npz"
    with suppress(InputError):
        return read_sequences(cache)
    logger.info("Reading %s. This takes a while, once.", path)
    sequences = _read(path)
    try:
        save_sequences(sequences, cache)
    except OSError as error:
        logger.warning("Could not keep the episodes for the next run: %s", error)
    return sequences


def _read(path: Path) -> Sequences:
    parts = {_FILE.format(part): part for part in SPLITS}
    found: dict[str, list[tuple[str, str, list[str]]]] = {}
    with members(path, _FILE.format("*")) as files:
        for name, file in files:
            if name.name in found:
                raise InputError(f"{path} holds {name.name} twice; point dataset.path at one copy.")
            if name.name in parts:
                found[name.name] = list(_episodes(file, parts[name.name], f"{path}/{name}"))
    if missing := [name for name in parts if not found.get(name)]:
        raise InputError(f"{path} has no episodes in {listed(missing)}; download {URL}.")
    actions, rows, taken = [], [], set()
    for file_name, part in parts.items():
        for number, (episode, activity, steps) in enumerate(found[file_name], 1):
            unique = f"{episode} ({part} {number})" if episode in taken else episode
            taken.add(episode)
            actions.append(steps)
            rows.append({"sequence_id": unique, "split": SPLITS[part], "intention": activity})
    sequences = Sequences.from_lists("wah", actions, rows, WAH_ACTIVITIES)
    empty = sequences.actions.lengths == 0
    if empty.any():
        note = f"Left out {counted(empty.sum(), 'episode')} without actions."
        return sequences.take(~empty).noting(note)
    return sequences


def _episodes(file: IO[bytes], part: str, source: str) -> Iterator[tuple[str, str, list[str]]]:
    # Only one episode's graphs are in memory at a time.
    with reading(source, "JSON", ijson.JSONError):
        for number, episode in enumerate(ijson.items(file, f"{part}_data.item", use_float=True), 1):
            yield _episode(episode, f"{source}, episode {number}")


def _episode(episode: Any, where: str) -> tuple[str, str, list[str]]:
    """Its name, its activity, and each action's verb and first object."""
    match episode:
        case {"name": str(name), "valid_action_with_walk": list(steps)} if all(
            isinstance(step, list) and step and isinstance(step[0], str) for step in steps
        ):
            parsed = _NAME.fullmatch(name)
            if not parsed or parsed[1] not in WAH_ACTIVITIES:
                raise InputError(f"{where}: {quoted(name)} names none of {listed(WAH_ACTIVITIES)}.")
            return name, parsed[1], [" ".join(step[0].split()[:2]) for step in steps]
    raise InputError(
        f"{where}: expected a name, and valid_action_with_walk as lists that start with an "
        f"action; is this {URL}?"
    )


def _beside_published(sequences: Sequences) -> Iterator[str]:
    for split, episodes in PUBLISHED_EPISODES.items():
        in_split = (sequences.table["split"] == split).to_numpy()
        for index, activity in enumerate(sequences.intentions):
            lengths = sequences.actions.lengths[in_split & (sequences.labels == index)]
            line = f"{split}, {activity}: {len(lengths):,} episodes (published {episodes[index]:,})"
            if activity in PAPER_ACTIVITIES:
                published = PUBLISHED_EXAMPLES[split][index]
                line += f", {lengths.sum():,} prefix examples (published {published:,})"
            yield f"{line}."
