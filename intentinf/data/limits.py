"""The most that is read. Each is far above real use, so passing one points to a mistake."""

from intentinf.errors import InputError

MAX_BYTES = 2 * 1024**3  # of one log, once decompressed
MAX_EVENTS = 50_000_000
MAX_LENGTH = 100_000
MAX_ACTIONS = 10_000
MAX_INTENTIONS = 1_000
MAX_CELLS = 500_000_000  # events times their features, or times the candidates of one
MAX_LOGITS = 100_000_000  # of one sequence: its length times the distinct actions


def check_bytes(size: int, source: object) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} holds more than the limit of {MAX_BYTES:,} bytes once decompressed; "
            "keep only the columns and sequences you need."
        )


def check_events(count: int, source: object) -> None:
    if count > MAX_EVENTS:
        raise InputError(
            f"{source} has {count:,} events, and the limit is {MAX_EVENTS:,}; use a sample."
        )


def check_cells(n_events: int, width: int, source: object) -> None:
    if n_events * width > MAX_CELLS:
        raise InputError(
            f"{source} has {n_events:,} events with {width:,} features or probabilities each, and "
            f"the limit is {MAX_CELLS:,} numbers; use a sample, or fewer columns."
        )


def check_logits(longest: int, n_actions: int) -> None:
    if longest * n_actions > MAX_LOGITS:
        raise InputError(
            f"A sequence has {longest:,} actions, and with {n_actions:,} distinct actions the "
            f"limit is {MAX_LOGITS // n_actions:,}; cut it into shorter sequences."
        )
