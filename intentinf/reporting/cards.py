"""A run's answer in a few sentences."""

from typing import Any, NamedTuple

import numpy as np

from intentinf.bayes.posteriors import Posteriors
from intentinf.data.labels import counted
from intentinf.evaluation.intervals import Difference
from intentinf.evaluation.scores import SURE
from intentinf.recognition.config import TrackerConfig
from intentinf.reporting.results import Results

TRUSTED = 0.9
_FEWEST_SURE, _LEAST_SURE = 30, 0.1  # answers, and part of them, for their accuracy to tell much
LIVE_ERROR_RATE = TrackerConfig.error_rate


class Card(NamedTuple):
    question: str
    answer: str
    detail: str


class Confusion(NamedTuple):
    truth: str
    answer: str
    rate: float  # of the true intention's answers, one for each sequence and fraction
    times: float
    out_of: float
    at_the_end: float  # sequences, at the last fraction


def confusions(metrics: dict[str, Any], most: int = 8) -> list[Confusion]:
    """The commonest mistakes, relative to how often the true intention occurs."""
    counts = np.array(metrics["confusion"]["all_fractions"])
    rates = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    np.fill_diagonal(rates, 0)
    names, last = metrics["intentions"], metrics["confusion"]["last_fraction"]
    worst = (divmod(cell, len(names)) for cell in np.argsort(-rates, None, "stable")[:most])
    return [
        Confusion(names[i], names[j], float(rates[i, j]), counts[i, j], counts[i].sum(), last[i][j])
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
        f"{n_copies:,} of the {metrics['n_scored']:,} scored sequences also occur in training, and "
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


def _few(count: float) -> str:
    """A tie divides an answer, so a count may be a fraction."""
    return f"{round(count, 1):,.10g}"


def _accuracy(metrics: dict[str, Any]) -> Card:
    rows, splits = metrics["by_fraction"], metrics["by_split"]
    ends = " and ".join(
        f"{row['accuracy']:.1%} after {percent(row['fraction'])}"
        for row in rows[:1] + rows[1:][-1:]
    )
    sizes = [sum(row) for row in metrics["confusion"]["last_fraction"]]
    together = f" of {len(splits)} splits together" if len(splits) > 1 else ""
    return Card(
        "How often is it right?",
        f"{metrics['overall']['accuracy']:.1%}",
        f"It answered at {counted(len(rows), 'point')} in each of "
        f"{counted(metrics['n_scored'], 'new sequence')}{together}. It is right {ends} of the "
        f"actions. Always guessing the commonest intention gets {max(sizes) / sum(sizes):.0%}. "
        f"{copies(metrics)}".rstrip(),
    )


def _earliness(results: Results) -> Card:
    question = "How early can it be trusted?"
    rows = results.metrics["by_fraction"]
    first = max((k + 1 for k, row in enumerate(rows) if row["accuracy"] < TRUSTED), default=0)
    opening = results.metrics["by_step"][0]["accuracy"]
    more = f"After one action it is right {opening:.0%} of the time.{_live(results.metrics)}"
    if first == len(rows):
        last = (
            f"{percent(rows[-1]['fraction'])} of the actions it is right {rows[-1]['accuracy']:.1%}"
        )
        return Card(
            question, f"It stays below {TRUSTED:.0%}", f"Even after {last} of the time. {more}"
        )
    seen = round(np.median(results.posteriors.n_observed[results.labels >= 0, first]))
    return Card(
        question,
        f"After {percent(rows[first]['fraction'])}",
        f"Once it has seen that part of a sequence (typically {counted(seen, 'action')}), it is "
        f"right at least {TRUSTED:.0%} of the time. {more}",
    )


def _live(metrics: dict[str, Any]) -> str:
    """A live tracker cannot know what part of a sequence it has seen, so it has its own rule."""
    for rule in metrics.get("decisions", []):
        if rule["error_rate"] == LIVE_ERROR_RATE and rule["decided"]:
            excess = ", which is more than allowed" * (rule["error"] > LIVE_ERROR_RATE)
            return (
                f" A live tracker that may err in {LIVE_ERROR_RATE:.0%} of its decisions decides "
                f"{rule['decided']:.0%} of sequences, after {rule['mean_actions_seen']:.1f} "
                f"actions on average. It is wrong in {rule['error']:.0%} of them{excess}."
            )
    return ""


def _calibration(metrics: dict[str, Any]) -> Card:
    overall, n, right = metrics["overall"], metrics["when_sure"]["n"], metrics["when_sure"]["right"]
    part = n / overall["n"]
    is_telling = n >= _FEWEST_SURE and part >= _LEAST_SURE
    outcome = f", and {right:,.0f} of those are right" if n else ""
    return Card(
        "Is it right when it is sure?",
        f"{right / n:.1%}" if is_telling else "It is seldom sure" if n else "It is never sure",
        f"It gives a probability of {SURE:.0%} or more in {n:,} of its {overall['n']:,} answers "
        f"({part:.0%}){outcome}. Over all answers, what it claims and how often it is right differ "
        f"by {100 * overall['calibration_error']:.1f} points; chance alone would make that about "
        f"{100 * overall['calibration_noise']:.1f}.",
    )


def _confusion(metrics: dict[str, Any]) -> Card:
    question = "What gets confused?"
    worst = confusions(metrics, most=3)
    if not worst:
        return Card(question, "Nothing", "No answer was wrong, at any point.")
    mistakes = "; ".join(
        f"{one.truth} is taken for {one.answer} in {_few(one.times)} of {one.out_of:,.0f} answers"
        for one in worst
    )
    left, last = sum(one.at_the_end for one in worst), metrics["by_fraction"][-1]["fraction"]
    ending = f"{_few(left)} of those sequences {'is' if left == 1 else 'are'} still wrong"
    return Card(
        question,
        # The mark keeps two right-to-left names from trading places around the arrow.
        f"{worst[0].truth}\N{LEFT-TO-RIGHT MARK} → {worst[0].answer}",
        f"The commonest mistakes: {mistakes}. After {percent(last)} of the actions, "
        f"{ending if left else 'none of these mistakes is left'}.",
    )


def _against_baselines(metrics: dict[str, Any]) -> Card:
    baselines, ours = metrics["baselines"], metrics["overall"]
    name = min(baselines, key=lambda name: baselines[name]["overall"]["log_loss"])
    theirs, gaps = baselines[name]["overall"], baselines[name]["ours_minus_baseline"]
    by_loss, by_accuracy = -Difference(**gaps["log_loss"]).sign, Difference(**gaps["accuracy"]).sign
    words = {1: "better", 0: "a tie", -1: "worse"}
    answer = f"Log loss is {words[by_loss]}, accuracy {words[by_accuracy]}"
    alike = {1: "Yes", 0: "Too close to call", -1: "No"}
    return Card(
        "Does it beat a plain classifier?",
        alike[by_loss] if by_loss == by_accuracy else answer,
        f"The best of them is {spoken(name)}. Our log loss is {ours['log_loss']:.3f} against its "
        f"{theirs['log_loss']:.3f}, where lower is better. Our accuracy is {ours['accuracy']:.1%} "
        f"against {theirs['accuracy']:.1%}. A difference within its 90% interval counts as a tie.",
    )


def _predictions(results: Results) -> Card:
    sure = results.posteriors.probability[:, -1].max(axis=1) >= TRUSTED
    return Card(
        "What was predicted?",
        counted(len(sure), "sequence"),
        f"None is both new and labelled, so nothing is scored. On {sure.mean():.0%} of them "
        f"one intention ends with a probability of {TRUSTED:.0%} or more.",
    )
