"""One log, written in each shape that logs are published in, is read back the same."""

import json
from random import Random

import numpy as np
import pandas as pd
import pytest

import intentinf
from intentinf.data.config import EventsConfig
from intentinf.data.loading import load_sequences, read_events
from intentinf.errors import InputError
from intentinf.reporting.description import describe, describe_dataset
from tests.chains import recognised, rich_log


def episodes(seed):
    """By user and intention, actions that never repeat at once. Each user's goals alternate."""
    random, actions = Random(seed), ["boil", "pour", "slice", "open fridge", "wait"]
    return [
        (f"p{user}", goal, random.sample(actions, random.randint(2, 5)))
        for user in range(3)
        for goal in ("make_tea", "toast")
    ]


def rows_of(log):
    rows = [(f"s{n}", *each[:2], action) for n, each in enumerate(log) for action in each[2]]
    table = pd.DataFrame(rows, columns=["session", "user", "goal", "action"])
    return table.assign(time=table.index + 3600 * table["session"].factorize()[0])


def frames(log, folder):
    for user, goal, actions in log:
        lines = [action for k, action in enumerate(actions) for _ in range(1 + k % 3)]
        (folder / f"{user}_{goal}.txt").write_text("\n".join([*lines, ""]))
    return {"columns": ["action"], "path_pattern": "{user}_{intention}", "merge_repeats": True}


def in_folders(log, folder):
    for user, goal, actions in log:
        (folder / goal).mkdir(exist_ok=True)
        pd.DataFrame({"action": actions}).to_csv(folder / goal / f"{user}-take1.csv", index=False)
    return {"path_pattern": "{intention}/{user}-*"}


def commented(log, folder):
    lines = [f"{user}\t{';'.join(actions)}\t{goal}" for user, goal, actions in log]
    (folder / "log.tsv").write_text("\n".join([*["# a, b; c"] * 70, "", *lines, ""]))
    return {"path": str(folder / "log.tsv"), "columns": ["user", "actions", "intention"]}


def second_table(log, folder):
    rows = rows_of(log)
    rows[["session", "action"]].to_csv(folder / "events.csv", index=False)
    rows[["session", "user", "goal"]].drop_duplicates()[::-1].to_csv(folder / "y.csv", index=False)
    return {"labels": str(folder / "y.csv")}


def intervals(log, folder):
    rows = rows_of(log).assign(time=lambda rows: pd.to_datetime(rows["time"] + 1.7e9, unit="s"))
    rows[["user", "time", "action"]].to_csv(folder / "events.csv", index=False)
    spans = rows.groupby(["session", "goal"])["time"].agg(start="min", end="max")
    spans.droplevel(0).to_csv(folder / "y.csv")
    return {"path": str(folder / "events.csv"), "labels": str(folder / "y.csv"), "cut": "intention"}


def by_pauses(log, folder):
    rows_of(log).drop(columns="session").to_csv(folder / "log.csv", index=False)
    return {"path": str(folder / "log.csv"), "cut": "30min"}


def keyed(log, folder):
    videos = {
        f"v{n}": {
            "user": user,
            "class": goal,
            "annotation": [{"act": {"type": a}} for a in actions],
        }
        for n, (user, goal, actions) in enumerate(log)
    }
    (folder / "log.json").write_text(json.dumps({"version": 1, "database": videos}))
    return {"records": "annotation", "action_column": "act.type"}


def with_starts(log, folder):
    rows = rows_of(log).merge(pd.DataFrame({"lifecycle": ["start", "complete"]}), how="cross")
    rows.to_csv(folder / "log.csv", index=False)
    return {"keep": {"lifecycle": "complete"}}


SHAPES = [frames, in_folders, commented, second_table, intervals, by_pauses, keyed, with_starts]


def content(sequences):
    actions = ([sequences.action_names[code] for code in own] for own in sequences.actions)
    return sorted(zip(sequences.table["user"], sequences.table["intention"], actions, strict=True))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_sequences_and_a_schema_repeats_it(shape, seed, tmp_path):
    options = {"path": str(tmp_path)} | shape(episodes(seed), tmp_path)
    sequences = load_sequences(EventsConfig(**options))
    assert content(sequences) == episodes(seed)
    assert "6 sequences" in describe_dataset(EventsConfig(**options))
    bare = EventsConfig(path=options["path"], labels=options.get("labels"))
    again = load_sequences(bare, for_training=False, saved=sequences.schema)
    pd.testing.assert_frame_equal(again.steps, sequences.steps)


def test_a_file_that_does_not_fit_the_pattern_is_named(tmp_path):
    options = frames(episodes(0), tmp_path)
    (tmp_path / "stray.txt").write_text("boil\n")
    with pytest.raises(InputError, match="'stray' does not fit"):
        load_sequences(EventsConfig(path=str(tmp_path), **options))


def test_rows_without_a_header_may_end_in_a_separator(read):
    assert read("s1;boil;\ns1;pour;\n", columns=["id", "action"]).action_names == ("boil", "pour")


def test_a_user_who_is_named_once_cuts_nothing(read):
    log = "session,user,goal,action\n1,ana,a,x\n1,,a,y\n1,,b,x\n2,,b,y\n2,ben,b,x\n"
    assert read(log, cut="intention").lengths.tolist() == [2, 1, 2]


def test_nested_intervals_and_what_found_no_match(read, tmp_path):
    (tmp_path / "y.csv").write_text("start,end,label\n3,4,toilet\n1,6,sleep\n20,30,away\n")
    log = "time,action\n" + "".join(f"{time},door\n" for time in range(1, 9))
    sequences = read(log, labels=str(tmp_path / "y.csv"), cut="intention")
    assert sequences.table["intention"].tolist() == ["sleep", "toilet", "sleep", ""]
    assert np.isnan(sequences.steps["gap"]).tolist() == [True, False] * 4
    assert "2 events got no row of it, and 1 row of it got no event" in " ".join(sequences.notes)


@pytest.mark.parametrize(
    ("text", "name", "options", "hint"),
    [
        (
            "user,goal,action\nu,a,x\nu,b,y\n",
            "log.csv",
            {"sequence_column": "user"},
            "cut=intention",
        ),
        ("1,10,cut\n11,20,mix\n", "log.csv", {}, "dataset.columns"),
        ("1,10,cut\n", "log.csv", {"columns": ["start", "action"]}, "no separator"),
        ("a\tb\taction\n1\t\t2\t\tx\n", "log.txt", {}, "runs of tabs"),
        ("#menu,s1\nb,s1\n", "log.csv", {"columns": ["action", "id"]}, "a comment or a row"),
        ('{"v": {"ev": [{"action": "a"}]}, "n": 1}', "log.json", {"records": "ev"}, "records=v.ev"),
        ("id,action\n1,x\n1,y\n", "log.csv", {"cut": "5min"}, "needs times"),
        (
            json.dumps([{f"v{n}": {"turns": [{"a": 1}]}} for n in range(900)]),
            "log.json",
            {},
            "'turns'",
        ),
        (
            "id,action\n" + "".join(f"1,/{n // 2}\n" for n in range(20_004)),
            "log.csv",
            {},
            "max_actions",
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_refusal_names_the_key_that_helps(refusal, text, name, options, hint):
    assert hint in refusal(text, name, **options)


def test_rare_actions_are_lumped_by_their_training_counts():
    log = rich_log(60)[["sequence_id", "intention", "action"]]
    log["split"] = np.where(log["sequence_id"].factorize()[0] < 45, "train", "test")
    log.loc[log["split"] == "test", "action"] = "new and common"
    model = intentinf.fit(log, model="ngram", sources=["counts"], max_actions=3)
    commonest = log.query("split == 'train'")["action"].value_counts().index
    assert set(model.actions) == {*commonest[:3], "(other)"}
    assert model.track().update("never seen") == model.track().update(commonest[-1])
    assert intentinf.evaluate(model, log, sampler="none", baselines=False).metrics["n_scored"] == 15
    again = log.query("split == 'train'").drop(columns="split")
    assert intentinf.evaluate(model, again, sampler="none").metrics["n_scored"] == 0


def test_frames_of_different_rare_actions_stay_apart():
    log = rich_log(45)[["sequence_id", "intention", "action"]]
    model = intentinf.fit(log, model="ngram", sources=["counts"], max_actions=3, merge_repeats=True)
    tracker = model.track()
    assert [tracker.update(frame).n_actions for frame in ("x", "x", "y", "z")] == [1, 1, 2, 3]


def test_merged_frames_have_the_gaps_of_the_uncut_stream():
    frames = pd.DataFrame({"action": list("aaabbccccaab"), "goal": list("xxxxxyyyyyyy")})
    frames["timestamp"] = frames.index
    cut, whole = (
        read_events(frames, {"merge_repeats": True, **reading}, for_training=False)
        for reading in ({"cut": "intention"}, {"intention_column": ""})
    )
    np.testing.assert_array_equal(cut.uncut_steps["gap"], [np.nan, 3, 2, 4, 2])
    np.testing.assert_array_equal(cut.uncut_steps["gap"], whole.steps["gap"])


def test_intervals_belong_to_their_own_recording(read, refusal, tmp_path):
    log = "session,time,action\n" + "".join(f"{s},{time},a\n" for s in "AB" for time in (1, 2, 9))
    labels = {"labels": str(tmp_path / "y.csv"), "cut": "intention"}
    (tmp_path / "y.csv").write_text("session,start,end,goal\nA,1,2,x\nB,2,9,y\n")
    assert read(log, **labels).table["intention"].tolist() == ["x", "", "", "y"]
    (tmp_path / "y.csv").write_text("video,start,end,goal\nA,1,2,x\nB,2,9,y\n")
    assert "several sequences" in refusal(log, **labels)


def test_labels_name_a_file_with_or_without_its_suffix(tmp_path):
    for number in "12":
        (tmp_path / f"s.{number}.csv").write_text("action\na\n")
    (tmp_path / "y.csv").write_text("file,goal\ns.1,x\ns.2.csv,y\n")
    config = EventsConfig(path=str(tmp_path), labels=str(tmp_path / "y.csv"))
    assert load_sequences(config, for_training=False).table["intention"].tolist() == ["x", "y"]


def test_ids_that_begin_anew_in_each_group_stay_apart(read):
    videos = {name: {"ev": [{"action": "a"}]} for name in ("v1", "v2")}
    sequences = read(
        json.dumps({"A": videos | {"note": "hi"}, "B": videos}), "log.json", records="ev"
    )
    assert sequences.table["sequence_id"].tolist() == ["A/v1", "A/v2", "B/v1", "B/v2"]


@pytest.mark.parametrize("is_uncertain", [False, True])
def test_a_tracker_takes_the_frames_that_a_log_merges(is_uncertain):
    log, random = rich_log(45), np.random.default_rng(0)
    repeats = random.integers(1, 3 + 2 * log["intention"].factorize()[0])
    log = log.loc[log.index.repeat(repeats), ["sequence_id", "user", "intention", "action"]]
    log = log.reset_index(drop=True)
    assert "merge_repeats" in describe(read_events(log, {}, for_training=True))
    log = (recognised(log) if is_uncertain else log).assign(
        timestamp=random.random(len(log)).cumsum()
    )
    reading = {"probability_prefix": "p:"} if is_uncertain else {}
    model = intentinf.fit(log, model="ngram", trainer="quick", merge_repeats=True, **reading)
    assert model.sources.cues.names == ("timing", "duration")

    rows, tracker = log[log["sequence_id"] == "s0"], model.track()
    for seen, (_, row) in enumerate(rows.iterrows(), 1):
        chances = row.filter(like="p:").rename(lambda name: name[2:]).to_dict()
        belief = tracker.update(chances or row["action"], time=row["timestamp"])
        tracker = model.track(state=tracker.state())
        if seen % 6 == 5:
            expected = model.predict(rows[:seen], sampler="none")
            assert belief.n_actions == expected["n_observed"][0]
            np.testing.assert_allclose(
                list(belief.probability.values()), expected["probability"], atol=1e-4
            )
