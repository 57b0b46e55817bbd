from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from intentinf.bayes.config import StanConfig
from intentinf.data.sequences import Sequences
from intentinf.evaluation.intervals import Difference
from intentinf.evaluation.metrics import score
from intentinf.reporting import explorer
from intentinf.reporting.cards import cards
from intentinf.reporting.page import write_report
from intentinf.reporting.terminal import print_summary

AWKWARD = ("</script><b id=x>", "$\\frac{a$ & $b$", "お茶 \U00010348", "_[red]\x1b[2J :tea:")


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a report, which must then work without an error or a request."""
    page, troubles = browser.new_page(offline=True), []
    address = (tmp_path / "report.html").as_uri()
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url == address or troubles.append(request.url))

    def show(results, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        write_report(results, tmp_path, save_figures=False)
        page.goto(address)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.evaluate("sequences.concat(others).forEach(one => open(one)); show()")
        return page

    yield show
    page.close()
    assert not troubles


@pytest.fixture(scope="module")
def kitchen(make_results):
    """One tea drinker grinds beans, as only coffee drinkers did in training."""
    known = [("train", "tea", "cup bag")] * 4 + [("train", "coffee", "cup grind")] * 4
    new = [("test", "coffee", "grind grind"), ("test", "tea", "cup grind"), ("test", "tea", "bag")]
    rows = [
        {"sequence_id": f"s{k}", "split": split, "intention": intention}
        for k, (split, intention, _) in enumerate(known + new)
    ]
    actions = [steps.split() for *_, steps in known + new]
    return make_results(sequences=Sequences.from_lists("kitchen", actions, rows, ("tea", "coffee")))


def test_the_page_says_what_is_confused_and_why(open_report, kitchen):
    page = open_report(kitchen)
    answer = page.inner_text("#answer")
    assert "Simulated data" in answer
    # Of tea's six answers, two are ties and one is coffee.
    assert "tea is taken for coffee in 2 of 6 answers" in answer
    assert "It stays below 90%" in answer

    page.click("text=see why")
    assert page.locator("#list b").all_inner_texts() == ["s9"]
    why = page.inner_text(".why")
    # With add-one smoothing, grinding has 5 counts under coffee to 1 under tea.
    assert "The intention was tea (17% at the end), but the answer was coffee (83%)" in why
    assert "misled most by action 2, grind (odds ×5.0 for coffee)" in why
    assert "4 of 4 for coffee and 0 of 4 for tea begin with these same 2 actions" in why

    page.click("text=show all")
    assert page.locator("#list b").all_inner_texts() == ["s9", "s10", "s8"]
    page.fill("#search", "COFFEE")
    assert page.locator("#list b").all_inner_texts() == ["s9", "s8"]
    page.fill("#search", "bag")
    assert page.locator("#list b").all_inner_texts() == ["s10"]


def test_the_explorer_names_its_filter_marks_what_misled_and_goes_back(open_report, kitchen):
    page = open_report(kitchen)
    page.click("text=see why")
    assert "1 sequence with tea taken for coffee" in page.inner_text("#shown")
    assert page.text_content(".misleading") == "action 2 misled most"
    page.click("text=show all")
    page.click("#list >> text=s8")
    page.go_back()
    assert page.inner_text("#detail h3").startswith("s9")
    page.go_back()
    assert "tea taken for coffee" in page.inner_text("#shown")


@pytest.fixture(scope="module")
def crowded(make_results):
    names = [f"prepare the rather long recipe number {n}" for n in range(26)]
    results = make_results(names, n_test=340, splits=("test1", "test2"))
    baselines = {"random_forest": results.evidence.probability(results.posteriors.prior)}
    return replace(results, metrics=score(results.posteriors, baselines, ["condition"]))


def test_see_why_explains_the_rival_that_was_clicked(open_report, crowded):
    page = open_report(crowded)
    for row in page.locator("#mistakes tbody tr").all():
        pair = row.locator("td").all_inner_texts()[:2]
        row.locator("button").click()
        assert page.locator("#detail thead tr + tr th").all_inner_texts()[2:4] == pair
        assert pair[1] in page.inner_text(".why")


@pytest.mark.parametrize("width", [1280, 640, 390])
def test_nothing_is_cut_off_or_too_small_to_read(open_report, crowded, width):
    page = open_report(crowded, width)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    overflowing = page.eval_on_selector_all(
        "html, nav > div, .scroll, #list b, #list small",
        "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.innerText)",
    )
    assert overflowing == []
    assert "…" not in page.inner_text("#explorer")
    scales = page.evaluate("[...document.images].map(one => one.width / one.naturalWidth)")
    assert min(scales) * 9.5 * 4 / 3 > 11  # pixels, of a label


def test_splits_stand_side_by_side_and_the_best_method_is_marked(open_report, make_results):
    results = make_results(splits=("test1", "test2"))
    oracle = np.eye(3)[results.labels[results.evidence.steps.owners]]
    metrics = score(results.posteriors, {"oracle": results.evidence.log_p.like(oracle)})
    page = open_report(replace(results, metrics=metrics, in_sweep=True))
    ours = page.locator("#splits tbody tr").first.locator("td").all_inner_texts()[1:]
    splits = (part["overall"] for part in metrics["by_split"].values())
    assert ours == [f"{s['accuracy']:.1%} and {s['log_loss']:.3f}" for s in splits]
    assert page.locator("#splits .best").all_inner_texts() == ["100.0% and 0.000"] * 2
    assert page.inner_text("#scores tr.best").startswith("oracle")
    assert "of 2 splits together" in page.inner_text("#answer")
    assert page.title().startswith("counts · made up")
    assert page.get_attribute("header a", "href") == "../comparison.html"


def test_the_posteriors_with_the_highest_rhat_are_named(open_report, make_results):
    config = StanConfig(warmup=100, draws=100, retries=0, min_ess=0, max_rhat=2.0)
    results = make_results(n_test=8, sampler=config)
    rows = results.posteriors.to_frame().nlargest(99, "rhat").drop_duplicates("rhat")
    rows = rows.drop_duplicates(["sequence_id", "n_observed"])[:3]
    found = open_report(results).locator("#suspects tbody tr").all_inner_texts()
    assert [line.split("\t")[3] for line in found] == [f"{rhat:.4f}" for rhat in rows["rhat"]]
    for sequence, fraction, ranks in results.posteriors.suspects:
        assert results.posteriors.rhat[sequence, fraction].max() in rows["rhat"].tolist()
        assert ranks.sum(axis=1).tolist() == [100] * 4


def test_cards_claim_no_more_than_was_shown(results):
    def answer(question, **metrics):
        found = cards(replace(results, metrics=results.metrics | metrics))
        return next(card.answer for card in found if question in card.question)

    assert answer("sure", when_sure={"n": 2, "right": 2}) == "It is seldom sure"
    assert answer("sure", when_sure={"n": 50, "right": 49}) == "98.0%"
    gaps = {"log_loss": (-0.2, -0.3, -0.1), "accuracy": (0, -0.1, 0.1)}
    gaps = {name: Difference(*gap)._asdict() for name, gap in gaps.items()}
    rival = results.metrics["baselines"]["logistic_regression"] | {"ours_minus_baseline": gaps}
    assert answer("beat", baselines={"rival": rival}) == "Log loss is better, accuracy a tie"


def test_live_decisions_are_shown_with_the_reason_for_none(open_report, kitchen):
    made = {"error_rate": 0.1, "threshold": 0.8, "decided": 0.5, "error": 0.25}
    made |= {"mean_actions_seen": 1.5, "mean_fraction_seen": 0.75}
    refused = {"error_rate": 0.01, "threshold": None, "decided": 0, "reason": "Too few sequences."}
    page = open_report(replace(kitchen, metrics=kitchen.metrics | {"decisions": [made, refused]}))
    assert "decides 50% of sequences, after 1.5 actions" in page.inner_text("#answer")
    assert "10%\t0.800\t50.0%\tmore than allowed 25.0%\t1.5\t75%" in page.inner_text("#scores")
    assert "1%\tToo few sequences." in page.inner_text("#scores")


def test_labels_stay_text_in_the_page(open_report, make_results):
    page = open_report(make_results(AWKWARD, splits=AWKWARD[:1]))
    assert page.locator("#x").count() == 0
    assert AWKWARD[0] in page.inner_text("#list")


def test_labels_stay_text_in_figures_and_the_terminal(make_results, tmp_path, capsys):
    results = make_results(AWKWARD, n_test=4, fractions=(1.0,))
    charts = {chart.name: chart for chart in write_report(results, tmp_path, True).charts}
    assert set(AWKWARD[:3]) <= set(ElementTree.fromstring(charts["confusion"].svg).itertext())
    print_summary(make_results(AWKWARD, labelled=False), tmp_path)
    assert "_[red] [2J :tea:" in capsys.readouterr().out


def test_a_run_without_labels_shows_its_predictions(open_report, make_results):
    page = open_report(make_results(labelled=False))
    assert "nothing is scored" in page.inner_text("#answer")
    assert page.locator("#scores").count() == 0
    assert page.inner_text(".why").startswith("The answer, ")


def test_evidence_without_actions_and_a_flagged_posterior(open_report, stan_results):
    posteriors = stan_results.posteriors
    posteriors = replace(
        posteriors,
        evidence=replace(posteriors.evidence, actions=None, action_names=()),
        flagged=np.arange(4)[:, None] == 2,
    )
    page = open_report(replace(stan_results, posteriors=posteriors, sequences=None))
    assert "1 flagged" in page.inner_text("#answer")
    assert posteriors.evidence.table["sequence_id"][2] in page.inner_text("#diagnostics")
    assert "action 1" in page.inner_text("#detail table")


def test_ten_thousand_sequences_make_a_small_page(make_results, tmp_path):
    results = make_results(n_test=10_000, n_users=500, length=4, fractions=(0.5, 1.0))
    write_report(results, tmp_path, save_figures=False)
    assert (tmp_path / "report.html").stat().st_size < 2e6
    assert "first 300 of 10,000 sequences" in (tmp_path / "report.html").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_a_long_sequence_keeps_its_ends_and_its_heaviest_steps(results, monkeypatch):
    whole = explorer.explorer_data(results)["sequences"]
    monkeypatch.setattr(explorer, "MOST_STEPS", 3)
    for full, cut in zip(whole, explorer.explorer_data(results)["sequences"], strict=True):
        assert cut["steps"][::2] == [1, len(full["steps"])]
        assert abs(cut["weights"][1]) == max(map(abs, full["weights"][1:-1]))
        assert [line[-1] for line in cut["permille"]] == [line[-1] for line in full["permille"]]


def test_trust_starts_where_accuracy_stays_high(results):
    def earliness(*accuracies):
        rows = zip(results.metrics["by_fraction"], accuracies, strict=True)
        metrics = results.metrics | {"by_fraction": [row | {"accuracy": a} for row, a in rows]}
        return cards(replace(results, metrics=metrics))[1].answer

    assert earliness(0.5, 0.9, 1) == "After 50%"
    assert earliness(0.95, 0.8, 1) == "After 100%"


def test_a_zero_in_the_evidence_shows_as_an_overwhelming_pull(open_report, kitchen):
    steps = kitchen.evidence.steps
    values = steps.values.copy()
    values[0, 0, 1] = -np.inf
    evidence = replace(kitchen.evidence, steps=steps.like(values))
    posteriors = replace(kitchen.posteriors, evidence=evidence)
    page = open_report(replace(kitchen, posteriors=posteriors, metrics=score(posteriors, {})))
    page.fill("#search", "s8")
    assert "misled most by action 1, grind (odds ×1000+ for tea)" in page.inner_text(".why")


def test_the_terminal_shows_each_fraction_and_where_to_look(results, tmp_path, capsys):
    print_summary(results, tmp_path)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    half = results.metrics["by_fraction"][1]
    assert ["50%", f"{half['accuracy']:.1%}", f"{half['log_loss']:.3f}"] in [x[:3] for x in lines]
    assert "(simulated" in lines[1]
    assert lines[-1] == ["Report:", str(tmp_path / "report.html")]


@pytest.mark.parametrize("labelled", [True, False])
def test_one_sequence_of_one_action_makes_a_report(open_report, make_results, labelled):
    rows = [
        {"sequence_id": "a", "split": "train", "intention": "tea"},
        {"sequence_id": "b", "split": "train", "intention": "coffee"},
        {"sequence_id": "c", "split": "test", "intention": "tea" * labelled},
    ]
    sequences = Sequences.from_lists("tiny", [["cup"]] * 3, rows, ("tea", "coffee"))
    page = open_report(make_results(sequences=sequences))
    assert "a tie" in page.inner_text(".why")
