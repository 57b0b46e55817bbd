import random

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from intentinf.errors import InputError
from intentinf.pipeline.overrides import for_hydra
from intentinf.pipeline.settings import select, select_all
from intentinf.pipeline.sweep import variant_name


def seen_by_jobs(argument, *flags):
    """The values that Hydra's parser, its sweeper and OmegaConf make of an argument."""
    parser = OverridesParser.create()
    override = parser.parse_override(for_hydra([*flags, argument])[0])
    swept = override.is_sweep_override()
    texts = override.sweep_string_iterator() if swept else [override.get_value_element_as_str()]
    values = [parser.parse_override(f"key={text}").value() for text in texts]
    return OmegaConf.to_container(OmegaConf.create(values), resolve=True)


def awkward_texts():
    pieces = [*"ab ,/\\=$}{()[]*?:é漢'\"", "${", "${x}", "\\${", ".."]
    rng = random.Random(0)
    return ["x" + "".join(rng.choices(pieces, k=rng.randint(1, 6))) + "x" for _ in range(300)]


@pytest.mark.parametrize("key", ["output_dir", "dataset.path", "intention"])
def test_text_reaches_the_job_as_it_was_typed(key):
    for text in awkward_texts():
        assert seen_by_jobs(f"{key}={text}") == [text]


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("intention=0,1,2", [0, 1, 2]),
        ("intention=range(2)", [0, 1]),
        ("intention=café, make tea,007,1", ["café", "make tea", "007", 1]),
        ("intention='wash, dry','${x}','7'", ["wash, dry", "${x}", "7"]),
        ("intention=don't,null", ["don't", "null"]),
        ("output_dir=a,b", ["a,b"]),
        ("dataset.path=é 1.csv,é 2.csv", ["é 1.csv", "é 2.csv"]),
        ("dataset.action_column=[Tätigkeit,object]", [["Tätigkeit", "object"]]),
        ("trainer.learning_rate=0.1,1e-3", [0.1, 0.001]),
    ],
)
def test_commas_sweep_in_a_multirun(argument, values):
    assert seen_by_jobs(argument, "-m") == values


def test_a_path_that_exists_is_not_split_at_its_commas(tmp_path):
    (folder := tmp_path / "model=gru,seed=1").mkdir()
    assert seen_by_jobs(f"from_dir={folder}", "-m") == [str(folder)]


def test_flags_may_stand_between_overrides():
    arguments = ["seed=1", "-m", "--config-dir", "a=b", "model=gru"]
    assert for_hydra(arguments) == ["seed=1", "model=gru", "-m", "--config-dir", "a=b"]


def test_variants_get_distinct_folders_inside_the_output_folder():
    texts = {*awkward_texts(), "../../x", "y" * 400, "z" + "y" * 400}
    names = {variant_name({"dataset.path": text}) for text in texts}
    assert len(names) == len(texts)
    assert all("/" not in name and "$" not in name and len(name) < 120 for name in names)
    assert variant_name({"model": "gru", "seed": "1"}) == "model=gru,seed=1"
    assert variant_name({"dataset.path": "/home/ana/log.csv"}).startswith("dataset.path=log.csv-")


def test_an_intention_is_an_index_or_a_name():
    names = ("Tea", "2024", "007")
    assert select_all([2, " tea", 0], names) == ("Tea", "007")
    assert select(2024, names) == ("2024",)
    assert select("each", names) == names


def test_a_bare_number_is_always_an_index_where_names_look_like_indices():
    names = ("1", "2", "3")
    assert select_all([0, 1], names) == ("1", "2")
    assert select("3", names) == ("3",)
    with pytest.raises(InputError, match=r"no intention 3.*0 \(1\)"):
        select(3, names)
