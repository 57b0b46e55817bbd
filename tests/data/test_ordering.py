import pandas as pd
import pytest

from intentinf.data.loading import sequences_from_frame


def shuffled(values, column="time"):
    """A log whose actions spell the alphabet if `values` are put back in order."""
    rows = [f"1\t{value}\t{'abcdef'[index]}\n" for index, value in enumerate(values)]
    return f"case\t{column}\taction\n" + "".join(rows[1:] + rows[:1])


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M:%S,%f",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %I:%M %p",
        "%a %b %d %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d_%H-%M-%S",
    ],
)
def test_date_spellings(pattern, log, truth, read, by_id):
    log = log.drop(columns="step").assign(timestamp=log["timestamp"].dt.strftime(pattern))
    assert by_id(read(log.to_csv(index=False))) == truth


@pytest.mark.parametrize(
    "values",
    [
        ["9", "10", "11"],
        ["-1.5", "2e0", "10"],
        ["9,5", "10", "10,25"],
        ["999.5", "1,000.25", "12,000"],
        ["999", "1 000", "12 000"],
        ["step 9", "Step 10", "step 11"],
        ["9.5 s", "10 s", "11 s"],
        ["1700000000000000001", "1700000000000000002", "1700000000000000003"],
        ["9:59:59", "10:00:00", "10:00:00.5"],
        ["9:58.5", "9:59", "75:00"],
        ["11:59 AM", "12:01 PM", "1:00 PM"],
        ["2024-10-27T02:30:00+02:00", "2024-10-27T02:10:00+01:00", "2024-10-27T01:20:00Z"],
        ["27.10.2024 02:30 +0200", "27.10.2024 02:10 +0100", "27.10.2024 02:20 +0100"],
        ["2024-01-02 09:00", "3 Jan 2024", "13/01/2024 8:00"],
        ["01/02/2024 9:00", "01/02/2024 10:00", "02/02/2024 8:00"],
    ],
    ids=lambda values: values[0],
)
def test_values_that_order(values, read, by_id):
    assert by_id(read(shuffled(values), order_column="time")) == {"1": ["a", "b", "c"]}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["01/02/2024", "02/01/2024"], "dataset.day_first"),
        (["24-01-31 10:00", "24-02-01 10:00"], "write the year in full"),
        (["13/01/2024", "01/14/2024"], "the other way round"),
        (["950", "1.020"], "thousands"),
        (["950", "1,020"], "thousands"),
        (["23:59:00", "0:01:00"], "midnight"),
        (["11:59 PM", "12:01 AM"], "midnight"),
        (["59:30", "1:00:10"], "hours or minutes"),
        (["2024-01-01 10:00", "2024-01-01 10:30+01:00"], "time zone"),
        (["27 Oct 2024 02:30 EDT", "27 Oct 2024 02:10 EST"], "time zone"),
        (["1", "n/a"], "row 2: 'n/a'"),
        (["2024-01-01 10:00", "10:30"], "full date"),
        (["1", "NaN"], "row 2: 'NaN'"),
        (["1.5", "2024-01-01"], "'1.5'"),
        (["2024-01-01", ""], "row 2: no value"),
    ],
    ids=str,
)
def test_values_that_do_not(values, words, refusal):
    assert words in refusal(shuffled(values), order_column="time")


@pytest.mark.parametrize(("day_first", "actions"), [(True, ["b", "a"]), (False, ["a", "b"])])
def test_day_first_settles_it(day_first, actions, read, by_id):
    sequences = read(
        shuffled(["01/02/2024", "02/01/2024"]), day_first=day_first, order_column="time"
    )
    assert by_id(sequences) == {"1": actions}


def test_date_and_time_in_two_columns(log, truth, read, by_id):
    moments = log.pop("timestamp").dt
    log = log.drop(columns="step").assign(Date=moments.normalize(), Time=moments.time)
    assert by_id(read(log.to_csv(index=False))) == truth
    assert by_id(read(log.to_parquet(), "log.parquet")) == truth


def test_two_counters(read, by_id):
    text = "case,block,step,action\n1,10,1,c\n1,9,10,b\n1,9,9,a\n"
    assert by_id(read(text, order_column=["block", "step"])) == {"1": ["a", "b", "c"]}


def test_interleaved_sequences_keep_the_files_order(read, by_id):
    assert by_id(read("case,action\n2,b\n1,z\n2,a\n1,y\n")) == {"1": ["z", "y"], "2": ["b", "a"]}


@pytest.mark.parametrize("direction", [1, -1])
def test_equal_times_follow_the_files_direction(direction, read, by_id):
    log = pd.DataFrame({"case": 1, "timestamp": [1, 2, 2, 3], "action": list("abcd")})[::direction]
    assert by_id(read(log.to_csv(index=False))) == {"1": list("abcd")}


def test_a_repeated_step_is_two_sequences_under_one_id(read, refusal, by_id):
    text = "case,step,action\n1,1,a\n1,2,b\n1,1,c\n"
    assert "row 4: '1' in sequence '1' repeats the step" in refusal(text)
    assert by_id(read(text, order_column="")) == {"1": ["a", "b", "c"]}


def test_any_timestamp_column_or_index_gives_the_order(read, by_id):
    assert by_id(read(shuffled([1, 2, 3], "Recording timestamp [ms]"))) == {"1": list("abc")}
    frame = pd.DataFrame({"case": 1, "action": list("bca")}, pd.to_datetime([2, 3, 1], unit="s"))
    assert by_id(sequences_from_frame(frame, for_training=False)) == {"1": list("abc")}
