"""Watch-And-Help (Puig et al. 2021), in the layout of its watch_data.zip."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import ijson

from intentinf.data.archives import members
from intentinf.data.config import PAPER_ACTIVITIES, WAH_ACTIVITIES, WahConfig
from intentinf.data.corpus import TRAIN, Corpus
from intentinf.data.logs.files import existing_path
from intentinf.data.logs.unpacking import reading
from intentinf.data.splits import check_trainable
from intentinf.data.storage import read_corpus, save_corpus
from intentinf.data.virtual_users import deal_to_virtual_users
from intentinf.data.wording import counted, listed, quoted
from intentinf.errors import InputError
from intentinf.locations import cache_dir

log = logging.getLogger(__name__)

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
_READER_VERSION = 1  # raise it when the same files should give another corpus


def load(config: WahConfig, *, for_training: bool = True) -> Corpus:
    path = existing_path(config.path, config.name, f"the file {URL}, or its folder")
    corpus = _cached(path).among(WAH_ACTIVITIES if config.all_activities else PAPER_ACTIVITIES)
    if for_training:
        check_trainable(corpus, path)
    return deal_to_virtual_users(corpus, config.seed).noting(*_beside_published(corpus))


def _cached(path: Path) -> Corpus:
    files = sorted(path.rglob(_FILE.format("*"))) if path.is_dir() else [path]
    stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    key = hashlib.sha256(repr((_READER_VERSION, stamps)).encode()).hexdigest()[:16]
    cache = cache_dir() / "wah" / f"{key}.npz"
    with suppress(InputError):
        return read_corpus(cache)
    log.info("Reading %s. This takes a while, once.", path)
    corpus = _read(path)
    try:
        save_corpus(corpus, cache)
    except OSError as error:
        log.warning("Could not keep the episodes for the next run: %s", error)
    return corpus


def _read(path: Path) -> Corpus:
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
    corpus = Corpus.from_lists("wah", actions, rows, WAH_ACTIVITIES)
    empty = corpus.actions.lengths == 0
    if empty.any():
        note = f"Left out {counted(empty.sum(), 'episode')} without actions."
        return corpus.take(~empty).noting(note)
    return corpus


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


def _beside_published(corpus: Corpus) -> Iterator[str]:
    for split, episodes in PUBLISHED_EPISODES.items():
        in_split = (corpus.sequences["split"] == split).to_numpy()
        for index, activity in enumerate(corpus.intentions):
            lengths = corpus.actions.lengths[in_split & (corpus.labels == index)]
            line = f"{split}, {activity}: {len(lengths):,} episodes (published {episodes[index]:,})"
            if activity in PAPER_ACTIVITIES:
                published = PUBLISHED_EXAMPLES[split][index]
                line += f", {lengths.sum():,} prefix examples (published {published:,})"
            yield f"{line}."
