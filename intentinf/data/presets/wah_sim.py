"""Simulated household episodes in Watch-And-Help's vocabulary.

An agent gets a goal, does not know where things are, and searches. The search does not depend on
the goal, so an intention shows only once something is picked up, and two of them share their food.
"""

from itertools import cycle, islice
from random import Random

from intentinf.data.config import PAPER_ACTIVITIES, WahSimConfig
from intentinf.data.sequences import TRAIN, Sequences
from intentinf.data.splits import HANDS, deal_to_virtual_users

MAX_LENGTH = 83
CONTAINERS = {
    "kitchen": (*["kitchencabinets"] * 2, "fridge", "microwave", "stove", "dishwasher"),
    "livingroom": ("cabinet",),
    "bedroom": ("cabinet",),
    "bathroom": ("bathroomcabinet",),
}
SNACKS = ("apple", "cupcake", "juice", "pudding", "wine")
FOOD = (*SNACKS, "pancake", "poundcake")
DISHES = ("cutleryfork", "plate", "waterglass", "wineglass")
# What each activity moves, where to, and the fewest and most things it moves.
ACTIVITIES = {
    "put_fridge": (FOOD, "fridge", (2, 6)),
    "put_dishwasher": (DISHES, "dishwasher", (2, 6)),
    "read_book": (SNACKS, "coffeetable", (2, 4)),
    "setup_table": (DISHES, "kitchentable", (2, 6)),
    "prepare_food": ((*FOOD, "coffeepot"), "kitchentable", (3, 6)),
}
ROOM_OF_TARGET = {
    "fridge": "kitchen",
    "dishwasher": "kitchen",
    "kitchentable": "kitchen",
    "coffeetable": "livingroom",
}
CHANCE_IN_THE_OPEN = 0.5
CHANCE_TO_CARRY_TWO = 0.85
CHANCE_TO_CLOSE = 0.7

Errand = tuple[str, str]  # a thing, and where it belongs
Place = tuple[str, int | None]  # a room, and a container's index in it or None for the open
_IN_THE_OPEN: list[Place] = [(room, None) for room in CONTAINERS]
_CLOSED: list[Place] = [(room, i) for room in CONTAINERS for i in range(len(CONTAINERS[room]))]


def load(config: WahSimConfig, *, for_training: bool = True) -> Sequences:
    sizes = {TRAIN: config.n_train, "test1": config.n_test1, "test2": config.n_test2}
    actions, rows = [], []
    for split, size in sizes.items():
        # A stream for each split, so that more training data leaves the test sets as they are.
        rng = Random(f"{config.seed} {split}")
        hand = HANDS.get(split, dict.fromkeys(PAPER_ACTIVITIES, 1))
        turns = [name for turn in range(max(hand.values())) for name in hand if turn < hand[name]]
        for number, activity in enumerate(islice(cycle(turns), size)):
            actions.append(simulate_episode(activity, rng, mixed=split == "test2"))
            rows.append({"sequence_id": f"{split}-{number}", "split": split, "intention": activity})
    sequences = Sequences.from_lists(config.name, actions, rows, PAPER_ACTIVITIES, simulated=True)
    if config.n_test2:
        sequences = sequences.noting(
            "The simulated test1 is like the training data. In test2 every episode also runs "
            "errands of a second activity, as none did in training, so it is much harder."
        )
    return deal_to_virtual_users(sequences, config.seed)


def simulate_episode(activity: str, rng: Random, *, mixed: bool = False) -> list[str]:
    """One episode's actions. A mixed goal adds errands of a second activity."""
    while True:
        things, target, (fewest, most) = ACTIVITIES[activity]
        goal = [(thing, target) for thing in rng.choices(things, k=rng.randint(fewest, most))]
        if mixed:
            others = [name for name in ACTIVITIES if name != activity]
            things, target, _ = ACTIVITIES[rng.choice(others)]
            extra = rng.choices(things, k=rng.randint(1, 3))
            goal = goal[: rng.randint(2, 3)] + [(thing, target) for thing in extra]
        actions = _Agent(goal, rng, reads=activity == "read_book").run()
        if len(actions) <= MAX_LENGTH:
            return actions


class _Agent:
    def __init__(self, goal: list[Errand], rng: Random, *, reads: bool) -> None:
        self.rng = rng
        self.room = ""
        self.actions: list[str] = []
        self.held: list[Errand] = []
        self.hidden: dict[Place, list[Errand]] = {}
        for errand in goal:
            places = _IN_THE_OPEN if rng.random() < CHANCE_IN_THE_OPEN else _CLOSED
            place = rng.choice([place for place in places if _container(place) != errand[1]])
            self.hidden.setdefault(place, []).append(errand)
        self.book_room = rng.choice(("livingroom", "bedroom")) if reads else None

    def run(self) -> list[str]:
        for room in self.rng.sample(list(CONTAINERS), len(CONTAINERS)):
            places = [place for place in _CLOSED if place[0] == room]
            self.rng.shuffle(places)
            places.insert(self.rng.randint(1, len(places)), (room, None))
            for place in places:
                if self.hidden:
                    self._search(place)
        self._deliver()
        if self.book_room:
            self._enter(self.book_room)
            self._do("book", "walk", "grab")
            self._enter("livingroom")
            self._do("sofa", "walk", "sit")
        return self.actions

    def _search(self, place: Place) -> None:
        found = self.hidden.pop(place, [])
        container = _container(place)
        self._enter(place[0])
        if container:
            self._do(container, "walk", "open")
        for errand in found:
            if len(self.held) == 2:
                self._deliver()
                self._enter(place[0])
            self._do(errand[0], "walk", "grab")
            self.held.append(errand)
        if container and self.rng.random() < CHANCE_TO_CLOSE:
            self._do(container, "close")
        if found and (len(self.held) == 2 or self.rng.random() > CHANCE_TO_CARRY_TWO):
            self._deliver()

    def _deliver(self) -> None:
        for target in dict.fromkeys(target for _, target in self.held):
            has_door = target in CONTAINERS["kitchen"]
            self._enter(ROOM_OF_TARGET[target])
            self._do(target, "walk")
            if has_door:
                self._do(target, "open")
            for thing in (thing for thing, home in self.held if home == target):
                self._do(thing, "putin" if has_door else "putback")
            if has_door and self.rng.random() < CHANCE_TO_CLOSE:
                self._do(target, "close")
        self.held.clear()

    def _enter(self, room: str) -> None:
        if room != self.room:
            self.room = room
            self._do(room, "walk")

    def _do(self, thing: str, *verbs: str) -> None:
        self.actions += [f"[{verb}] <{thing}>" for verb in verbs]


def _container(place: Place) -> str | None:
    room, index = place
    return None if index is None else CONTAINERS[room][index]
