from dataclasses import replace

import pytest

from intentinf.data.config import WahSimConfig
from intentinf.data.loading import load_sequences, sequences_from_frame
from intentinf.data.sequences_file import read_sequences, save_sequences, sequences_digest
from intentinf.errors import InputError


def test_a_saved_sequences_comes_back_whole(tmp_path, log, by_id):
    for sequences in (sequences_from_frame(log), load_sequences(WahSimConfig())):
        save_sequences(sequences, tmp_path / "sequences")
        again = read_sequences(tmp_path / "sequences")
        assert by_id(again) == by_id(sequences)
        assert again.table.equals(sequences.table)
        for field in ("name", "intentions", "notes", "simulated", "virtual_users"):
            assert getattr(again, field) == getattr(sequences, field)


def test_the_digest_follows_content_only(log):
    sequences = sequences_from_frame(log)
    assert sequences_digest(replace(sequences, name="other", notes=())) == sequences_digest(
        sequences
    )
    changed = [
        sequences,
        sequences.assign(split="train"),
        sequences.assign(condition="C"),
        replace(sequences, steps=sequences.steps[::-1]),
        replace(sequences, intentions=sequences.intentions[::-1]),
    ]
    assert len(set(map(sequences_digest, changed))) == len(changed)


def test_a_damaged_file_is_refused(tmp_path, log):
    path = tmp_path / "sequences.npz"
    save_sequences(sequences_from_frame(log), path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="no saved sequences"):
        read_sequences(path)
