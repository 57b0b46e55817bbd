"""However a log is saved, it gives the same sequences or says why not."""

import gzip
import io
import json
import subprocess
import sys
import unicodedata
from xml.sax.saxutils import quoteattr

import openpyxl
import pandas as pd
import pytest

from intentinf.data import limits
from intentinf.data.config import EventsConfig
from intentinf.data.loading import load_sequences, sequences_from_frame
from intentinf.data.sequences_file import sequences_digest
from intentinf.errors import InputError


def csv(log, **options):
    return log.to_csv(index=False, **{"lineterminator": "\n", **options})


def xlsx(log, **options):
    file = io.BytesIO()
    log.to_excel(file, index=False, **options)
    return file.getvalue()


def jsonl(log, **options):
    return log.to_json(orient="records", date_format="iso", **{"lines": True, **options})


def xes(log):
    def attribute(key, value):
        return f"<string key={quoteattr(key)} value={quoteattr(str(value))}/>"

    parts = ['<?xml version="1.0"?><log xmlns="http://www.xes-standard.org/">']
    parts.append(f'<global scope="event">{attribute("concept:name", "UNKNOWN")}</global>')
    for name, rows in log.groupby("sequence_id"):
        parts += ["<trace>", attribute("concept:name", name)]
        parts += [attribute(key, rows[key].iloc[0]) for key in ("user", "intention")]
        for row in rows.itertuples():
            values = {"concept:name": row.action, "condition": row.condition}
            values["time:timestamp"] = f"{row.timestamp.isoformat()}+01:00"
            parts += ["<event>", *(attribute(*pair) for pair in values.items()), "</event>"]
        parts.append("</trace>")
    return "\n".join([*parts, "</log>"])


def padded(log):
    return log.astype(str).map(" {} ".format).rename(columns=" {} ".format)


WAYS_TO_SAVE = {
    "plain.csv": csv,
    "UPPER.CSV": csv,
    "tabs.tsv": lambda log: csv(log, sep="\t"),
    "semicolons.csv": lambda log: csv(log, sep=";"),
    "bars.txt": lambda log: csv(log, sep="|"),
    "sep-line.csv": lambda log: "sep=;\n" + csv(log, sep=";"),
    "crlf.csv": lambda log: csv(log, lineterminator="\r\n"),
    "cr.csv": lambda log: csv(log, lineterminator="\r"),
    "no-final-newline.csv": lambda log: csv(log).rstrip(),
    "quote-all.csv": lambda log: csv(log, quoting=1),
    "space-after-comma.csv": lambda log: csv(log, quoting=1).replace('","', '", "'),
    "padded.csv": lambda log: csv(padded(log)),
    "title.csv": lambda log: '5" study, day 2\nparticipant,all\n\n' + csv(log),
    "empty-rows.csv": lambda log: csv(log).replace("\n", "\n\n,,,,,,\n", 5) + "\n\n",
    "spaces-only-row.csv": lambda log: csv(log) + "   \n",
    "trailing-comma.csv": lambda log: csv(log).replace("\n", ",\n"),
    "pasted-together.csv": lambda log: csv(log[:20]) + csv(log[20:]),
    "pandas-index.csv": lambda log: log.to_csv(),
    "rows-reversed.csv": lambda log: csv(log[::-1]),
    "columns-reversed.csv": lambda log: csv(log[log.columns[::-1]]),
    "header-words.csv": lambda log: csv(
        log.rename(columns={"sequence_id": "Case ID", "action": "ACTIVITY", "intention": "Goal"})
    ),
    "step-with-point.csv": lambda log: csv(log.astype({"step": float})),
    "nfd.csv": lambda log: unicodedata.normalize("NFD", csv(log)),
    "no-break-space.csv": lambda log: csv(log).replace("open fridge", "open\xa0fridge", 1),
    "one-shouted.csv": lambda log: csv(log).replace("Müsli", "MÜSLI", 1).replace("wait", "Wait", 1),
    "bom.csv": lambda log: csv(log).encode("utf-8-sig"),
    "no-bom.csv": lambda log: csv(log).encode("utf-16-le"),
    "excel-unicode.txt": lambda log: csv(log, sep="\t").encode("utf-16"),
    "big-endian.csv": lambda log: ("\ufeff" + csv(log)).encode("utf-16-be"),
    "utf-32.csv": lambda log: csv(log).encode("utf-32"),
    "zipped.csv.gz": lambda log: gzip.compress(csv(log).encode()),
    "unzipped-by-browser.csv.gz": csv,
    "plain.xlsx": xlsx,
    "offset.xlsx": lambda log: xlsx(log.drop(columns="step"), startrow=3, startcol=2),
    "plain.parquet": lambda log: log.to_parquet(),
    "filtered.parquet": lambda log: log.sample(frac=1, random_state=1).to_parquet(),
    "categories.parquet": lambda log: log.astype("category").to_parquet(),
    "times.parquet.gz": lambda log: gzip.compress(log.drop(columns="step").to_parquet()),
    "plain.jsonl": jsonl,
    "windows.jsonl": lambda log: jsonl(log, force_ascii=False).encode("utf-16"),
    "array.json": lambda log: jsonl(log, lines=False, indent=2),
    "plain.xes": xes,
    "zipped.xes.gz": lambda log: gzip.compress(xes(log).encode()),
}


@pytest.mark.parametrize("name", WAYS_TO_SAVE)
def test_every_way_to_save_gives_the_same_sequences(name, log, truth, read, by_id):
    sequences = read(WAYS_TO_SAVE[name](log), name, for_training=True)
    assert by_id(sequences) == truth
    assert sequences.intentions == ("make tea", "Müsli")
    assert sequences_digest(sequences) == sequences_digest(sequences_from_frame(log))


@pytest.mark.parametrize("word", ["café", "señal", "Größe", "crème brûlée", "smørrebrød", "5 €"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_one_accented_label_in_a_long_file(word, encoding, read):
    text = "sequence_id,action\n" + "1,--->\n" * 3000 + f"1,{word}\n" + "1,--->\n" * 3000
    sequences = read(text.encode(encoding))
    assert set(sequences.action_names) == {"--->", word}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("открыть", "cp1251"),
        ("włącz", "cp1250"),
        ("開ける", "shift_jis"),
        ("café", "cp1252"),
        ("otevřít", "cp1250"),
    ],
)
def test_other_encodings_must_be_named(word, encoding, read, refusal):
    raw = f"sequence_id,action\n1,{word}\n".encode(encoding)
    assert "dataset.encoding" in refusal(raw)
    assert read(raw, encoding=encoding).action_names == (word,)


def test_two_encodings_in_one_file_are_refused(refusal):
    raw = "sequence_id,action\n1,café\n".encode() + "1,café\n".encode("cp1252")
    assert "dataset.encoding" in refusal(raw)


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        ("", "log.csv", "no events"),
        ("sequence_id,action\n", "log.csv", "no events"),
        ("", "log.jsonl", "no events"),
        ("sequence_id,step,action\n1,1,a\n\n1,2", "log.csv", "row 4: 2 cells"),
        ("sequence_id,action\n1,open\n1,open\n1,op", "log.csv", "row 4: the file ends in 'op'"),
        ("sequence_id,action\n1,a\n1,b,c\n", "log.csv", "row 3: 3 cells"),
        ('sequence_id,action\n1,a\n1,"b\n1,c\n', "log.csv", "row 3: a quoted cell does not end"),
        ('sequence_id,action\n1,"\n1,a\n1,"\n1,b\n', "log.csv", "row 2: a quote swallows rows"),
        ("title\n\nsequence_id,action\n1,a\n\n1, \n", "log.csv", "row 6: no action"),
        ("sequence_id,action\n1,a\n,b\n", "log.csv", "row 3: no sequence id"),
        ("sequence_id,action\n1,a\0\n", "log.csv", "line 2"),
        ('{"action": "a"}\n\n{"action": "b', "log.jsonl", "line 3: not valid JSON"),
        ('{"action": "a"}\n\n{"action": null, "id": 1}', "log.jsonl", "line 1: no sequence id"),
        ('[{"action": "a"},', "log.json", "cut off"),
        ("3\n", "log.jsonl", "line 1: expected an object"),
        ("anything", "log.pkl", "no format that is read"),
    ],
)
def test_bad_files_name_the_place_and_the_cause(content, name, words, refusal):
    message = refusal(content, name)
    assert name in message
    assert words in message


@pytest.mark.parametrize("name", ["zipped.csv.gz", "plain.xlsx", "plain.parquet", "plain.xes"])
def test_a_cut_off_file_is_refused(name, log, refusal):
    content = WAYS_TO_SAVE[name](log)
    assert "cut off" in refusal(content[: len(content) * 2 // 3], name)


def test_a_line_break_in_a_quoted_cell_and_a_short_row_lose_nothing(read, by_id):
    text = 'sequence_id,action,comment\n1,a,"slow,\nthen fast"\n1,b\n'
    assert by_id(read(text)) == {"1": ["a", "b"]}


def test_xml_entities_are_not_resolved(tmp_path, refusal):
    (tmp_path / "other.txt").write_text("private")
    entity = f'<!ENTITY x SYSTEM "{(tmp_path / "other.txt").as_uri()}">'
    assert "entities" in refusal(f"<!DOCTYPE log [{entity}]><log>&x;</log>", "log.xes")


def test_xes_traces_stay_apart_without_distinct_names(read, by_id):
    name = '<string key="concept:name" value="{}"/>'.format
    traces = [f"{name('t')}<event>{name('a')}</event>"] * 2 + [f"<event>{name('b')}</event>", ""]
    sequences = read("<log><trace>" + "</trace><trace>".join(traces) + "</trace></log>", "log.xes")
    assert sorted(by_id(sequences).values()) == [["a"], ["a"], ["b"]]
    assert any("without events" in note for note in sequences.notes)


def test_json_with_nested_events(read, by_id):
    events = [{"step": 2, "action": "b"}, {"step": 1, "action": "a"}]
    sequences = read(json.dumps({"session": 7, "user": {"id": "u"}, "events": events}), "log.jsonl")
    assert by_id(sequences) == {"7": ["a", "b"]}
    assert sequences.table["user"].tolist() == ["u"]


def test_sheets_and_merged_cells(read, refusal, by_id):
    def saved():
        file = io.BytesIO()
        book.save(file)
        return file.getvalue()

    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("day 1")
    for row in (["case", "event"], [7, "a"], [None, 1.0]):
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    assert by_id(read(saved(), "log.xlsx")) == {"7": ["a", "1"]}
    book.copy_worksheet(sheet)["B2"] = "b"
    assert "dataset.sheet" in refusal(saved(), "log.xlsx")
    assert by_id(read(saved(), "log.xlsx", sheet="day 1 Copy")) == {"7": ["b", "1"]}


def test_the_size_limit_counts_decompressed_bytes(monkeypatch, log, refusal):
    monkeypatch.setattr(limits, "MAX_BYTES", 20_000)
    large = pd.concat([log[:1]] * 1000)
    assert "limit" in refusal(gzip.compress(csv(large).encode()), "log.csv.gz")
    assert "limit" in refusal(xlsx(large), "log.xlsx")


def test_a_folder_of_mixed_formats(tmp_path, log):
    (tmp_path / "a.csv").write_text(csv(log[:30].rename(columns={"action": "Action"})), "utf-8")
    (tmp_path / "b.parquet").write_bytes(log[30:].to_parquet())
    for litter in ("._a.csv", "README.txt", "plot.png"):
        (tmp_path / litter).write_bytes(b"\0")
    sequences = load_sequences(EventsConfig(path=str(tmp_path)))
    assert sequences_digest(sequences) == sequences_digest(sequences_from_frame(log))
    assert any("plot.png" in note for note in sequences.notes)


def test_a_file_for_each_sequence_and_a_folder_for_each_intention(tmp_path, log, truth, by_id):
    for (intention, name), rows in log.groupby(["intention", "sequence_id"]):
        (tmp_path / intention).mkdir(exist_ok=True)
        rows[["step", "action"]].to_csv(tmp_path / intention / f"{name}.csv", index=False)
    sequences = load_sequences(EventsConfig(path=str(tmp_path), intention_column="folder"))
    assert {name[-3:]: actions for name, actions in by_id(sequences).items()} == truth
    assert sequences.intentions == ("make tea", "Müsli")


def test_files_named_after_splits(tmp_path, log):
    for name, rows in log.groupby(log["user"].eq("P3").map({True: "test", False: "train"})):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    table = load_sequences(EventsConfig(path=str(tmp_path))).table
    assert (table["split"] == "test").equals(table["user"] == "P3")


def test_an_id_in_two_files_is_not_joined_blindly(tmp_path, by_id):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"trial,action\n1,{name}\n")
    with pytest.raises(InputError, match=r"b\.csv, row 2.*a\.csv, row 2"):
        load_sequences(EventsConfig(path=str(tmp_path)), for_training=False)
    config = EventsConfig(path=str(tmp_path), sequence_column=["file", "trial"])
    assert by_id(load_sequences(config, for_training=False)) == {"a/1": ["a"], "b/1": ["b"]}


def test_a_csv_imports_no_other_formats_library(tmp_path):
    (tmp_path / "log.csv").write_text("action\na\n")
    code = (
        "import sys; from intentinf.data.loading import *;"
        "load_sequences(EventsConfig(path=sys.argv[1]), for_training=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, tmp_path / "log.csv"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "pyarrow.csv" in modules
    assert not {"python_calamine", "defusedxml", "ijson", "pooch", "scipy"} & set(modules)
