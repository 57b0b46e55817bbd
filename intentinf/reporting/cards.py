"""A run's answer in a few sentences."""

from typing import Any, NamedTuple

import numpy as np

from intentinf.bayes.posteriors import Posteriors
from intentinf.data.labels import counted
from intentinf.recognition.config import TrackerConfig
from intentinf.reporting.results import Results

TRUSTED = 0.9
LIVE_ERROR_RATE = TrackerConfig.error_rate


class Card(NamedTuple):
    question: str
    answer: str
    detail: str


class Confusion(NamedTuple):
    truth: str
    answer: str
    rate: float  # of the true intention's prefixes
    at_the_end: float  # sequences, at the last fraction


def confusions(metrics: dict[str, Any], most: int = 8) -> list[Confusion]:
    """The commonest mistakes, relative to how often the true intention occurs."""
    counts = np.array(metrics["confusion"]["all_fractions"])
    rates = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    np.fill_diagonal(rates, 0)
    names, last = metrics["intentions"], metrics["confusion"]["last_fraction"]
    worst = (divmod(cell, len(names)) for cell in np.argsort(-rates, None, "stable")[:most])
    return [
        Confusion(names[i], names[j], float(rates[i, j]), last[i][j])
        for i, j in worst
        if rates[i, j] > 0
    ]


def cards(results: Results) -> list[Card]:
    metrics = results.metrics
    if not metrics["n_scored"]:
        return [_predictions(results), convergence(results.posteriors)]
    found = [_accuracy(metrics), _earliness(results), _calibration(metrics), _confusion(metrics)]
    if metrics["baselines"]:
        found.append(_against_baselines(metrics))
    return [*found, convergence(results.posteriors)]


def convergence(posteriors: Posteriors) -> Card:
    checks = posteriors.convergence()
    question = "Did the sampler converge?"
    if not posteriors.has_shares:
        return Card(question, "None ran", "With sampler=none there are no shares.")
    answer = f"{checks['flagged']:,} flagged" if checks["flagged"] else "Yes"
    passed = f"{checks['posteriors'] - checks['flagged']:,} of {checks['posteriors']:,} posteriors"
    if checks["max_rhat"] is None:
        checked = "the filter's own error check" if checks["sampler"] == "filter" else None
        if checked is None and checks["max_error"] is None:
            return Card(question, "Not checked", f"The sampler {checks['sampler']} has no checks.")
        return Card(question, answer, f"{passed} pass {checked or 'the checks of the sampler'}.")
    check = posteriors.filter_check
    return Card(
        question,
        answer if check is None or check.agrees else "The samplers disagree",
        f"{passed} pass: R-hat at most {checks['max_rhat']:.4f}, "
        f"bulk ESS at least {checks['min_ess_bulk'] or 0:,.0f}, "
        f"tail ESS at least {checks['min_ess_tail'] or 0:,.0f}, "
        f"{counted(checks['divergences'], 'divergence')}." + (f" {check}" if check else ""),
    )


def copies(metrics: dict[str, Any]) -> str:
    if not (n_copies := metrics.get("n_copies")):
        return ""
    return (
        f"{n_copies:,} of the {metrics['n_scored']:,} test sequences also occur in training, and "
        "are too long to match by chance; if they are copies, the scores are too good."
    )


def unscored(metrics: dict[str, Any]) -> str:
    n_trained_on = metrics["n_trained_on"]
    reasons = {
        "that the model was trained on": n_trained_on,
        "without a known label": metrics["n_sequences"] - metrics["n_scored"] - n_trained_on,
    }
    parts = [f"{counted(count, 'sequence')} {why}" for why, count in reasons.items() if count]
    return f"Predicted but not scored: {', and '.join(parts)}." if parts else ""


def percent(fraction: float) -> str:
    return f"{100 * fraction:.4g}%"


def spoken(name: str) -> str:
    return name.replace("_", " ")


def _accuracy(metrics: dict[str, Any]) -> Card:
    rows = metrics["by_fraction"]
    ends = ", and ".join(
        f"{row['accuracy']:.1%} after {percent(row['fraction'])}"
        for row in rows[:1] + rows[1:][-1:]
    )
    sizes = [sum(row) for row in metrics["confusion"]["last_fraction"]]
    commonest = max(sizes) / sum(sizes)
    return Card(
        "How often is it right?",
        f"{metrics['overall']['accuracy']:.1%}",
        f"The mean over {counted(len(rows), 'fraction')} of "
        f"{counted(metrics['n_scored'], 'test sequence')}: "
        f"{ends} of the actions. Always guessing the commonest intention gets {commonest:.0%}. "
        f"{copies(metrics)}".rstrip(),
    )


def _earliness(results: Results) -> Card:
    question = "How early can it be trusted?"
    rows = results.metrics["by_fraction"]
    first = max((k + 1 for k, row in enumerate(rows) if row["accuracy"] < TRUSTED), default=0)
    opening = results.metrics["by_step"][0]["accuracy"]
    more = f"After one action it is {opening:.0%}.{_live(results.metrics)}"
    if first == len(rows):
        last = f"{rows[-1]['accuracy']:.1%} after {percent(rows[-1]['fraction'])} of the actions"
        return Card(question, f"Not to {TRUSTED:.0%}", f"Accuracy is {last}. {more}")
    seen = round(np.median(results.posteriors.n_observed[results.labels >= 0, first]))
    return Card(
        question,
        f"After {percent(rows[first]['fraction'])}",
        f"From that part of a sequence on (typically {counted(seen, 'action')}), accuracy stays at "
        f"{TRUSTED:.0%} or more. {more}",
    )


def _live(metrics: dict[str, Any]) -> str:
    """A live tracker cannot know what part of a sequence it has seen, so it has its own rule."""
    for rule in metrics.get("decisions", []):
        if rule["error_rate"] == LIVE_ERROR_RATE and rule["decided"]:
            return (
                f" Live, allowed {LIVE_ERROR_RATE:.0%} errors, it decides {rule['decided']:.0%} of "
                f"sequences, after {rule['mean_actions_seen']:.1f} actions on average, "
                f"and {rule['error']:.0%} of those wrongly."
            )
    return ""


def _calibration(metrics: dict[str, Any]) -> Card:
    overall, surest = metrics["overall"], metrics["reliability"][-1]
    return Card(
        "Is it right when it is sure?",
        f"{surest['accuracy']:.1%}",
        f"Its surest {surest['n'] / overall['n']:.0%} of answers claim {surest['confidence']:.1%} "
        f"on average. The calibration error is {overall['calibration_error']:.3f}; chance alone "
        f"would give about {overall['calibration_noise']:.3f}.",
    )


def _confusion(metrics: dict[str, Any]) -> Card:
    question = "What gets confused?"
    worst = confusions(metrics, most=3)
    if not worst:
        return Card(question, "Nothing", "No answer was wrong, at any fraction.")
    first, *others = worst
    more = "".join(f"; {one.truth} for {one.answer} in {one.rate:.0%}" for one in others)
    by_the_end = "" if any(one.at_the_end for one in worst) else " By the end, never."
    return Card(
        question,
        # The mark keeps two right-to-left names from trading places around the arrow.
        f"{first.truth}\N{LEFT-TO-RIGHT MARK} → {first.answer}",
        f"Over all fractions, {first.truth} is taken for {first.answer} in {first.rate:.0%} of "
        f"its answers{more}.{by_the_end}",
    )


def _against_baselines(metrics: dict[str, Any]) -> Card:
    baselines = metrics["baselines"]
    name = min(baselines, key=lambda name: baselines[name]["overall"]["log_loss"])
    theirs, gap = baselines[name]["overall"], baselines[name]["ours_minus_baseline"]["log_loss"]
    return Card(
        "Does it beat a plain classifier?",
        "Yes" if gap["high"] < 0 else "No" if gap["low"] > 0 else "Too close to call",
        f"Log loss {metrics['overall']['log_loss']:.3f} against {theirs['log_loss']:.3f} for "
        f"{spoken(name)}, the best baseline (difference {gap['low']:+.3f} to "
        f"{gap['high']:+.3f}), which is right {theirs['accuracy']:.1%} of the time.",
    )


def _predictions(results: Results) -> Card:
    sure = results.posteriors.probability[:, -1].max(axis=1) >= TRUSTED
    return Card(
        "What was predicted?",
        counted(len(sure), "sequence"),
        f"None is both new and labelled, so nothing is scored. On {sure.mean():.0%} of them "
        f"one intention ends with a probability of {TRUSTED:.0%} or more.",
    )
