from dataclasses import replace

import pytest

from intentinf.data.config import WahSimConfig
from intentinf.data.loading import corpus_from_frame, load_corpus
from intentinf.data.storage import corpus_digest, read_corpus, save_corpus
from intentinf.errors import InputError


def test_a_saved_corpus_comes_back_whole(tmp_path, log, by_id):
    for corpus in (corpus_from_frame(log), load_corpus(WahSimConfig())):
        save_corpus(corpus, tmp_path / "corpus")
        again = read_corpus(tmp_path / "corpus")
        assert by_id(again) == by_id(corpus)
        assert again.sequences.equals(corpus.sequences)
        for field in ("name", "intentions", "notes", "simulated", "virtual_users"):
            assert getattr(again, field) == getattr(corpus, field)


def test_the_digest_follows_content_only(log):
    corpus = corpus_from_frame(log)
    assert corpus_digest(replace(corpus, name="other", notes=())) == corpus_digest(corpus)
    changed = [
        corpus,
        corpus.assign(split="train"),
        corpus.assign(condition="C"),
        replace(corpus, actions=corpus.actions.like(corpus.actions.values[::-1])),
        replace(corpus, intentions=corpus.intentions[::-1]),
    ]
    assert len(set(map(corpus_digest, changed))) == len(changed)


def test_a_damaged_file_is_refused(tmp_path, log):
    path = tmp_path / "corpus.npz"
    save_corpus(corpus_from_frame(log), path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a saved corpus"):
        read_corpus(path)
