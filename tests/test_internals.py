"""Each private name of another library. A failure here means that a new version has moved it."""

import argparse
from dataclasses import dataclass

from datasets import Dataset, DatasetInfo
from datasets.fingerprint import Hasher

from ppml_hf import internals
from ppml_hf.models.pictures.vit import Vit


@dataclass
class Secret:
    name: str
    value: int


def test_a_fingerprint_sees_the_stand_in_alone():
    internals.fingerprint_as(Secret, lambda secret: secret.name)
    assert Hasher.hash(Secret("a", 1)) == Hasher.hash(Secret("a", 2)) != Hasher.hash(Secret("b", 1))


def test_a_datasets_origin_is_forgotten():
    table = Dataset.from_dict({"x": [1]}).data
    dataset = Dataset(table, DatasetInfo(dataset_name="Hollis"))
    internals.forget_origin(dataset, dataset.features)
    assert dataset.info.dataset_name is None


def test_a_transform_is_told_how_datasets_runs_it():
    def told(_):
        return {"on_the_fly": [internals.runs_on_the_fly()], "removed": [internals.columns_that_map_removes()]}

    rows = Dataset.from_dict({"x": [1]})
    assert rows.with_transform(told)[0]["on_the_fly"]
    for source in (rows, rows.to_iterable_dataset()):
        assert list(source.map(told, batched=True, remove_columns=["x"])) == [{"on_the_fly": False, "removed": ["x"]}]


def test_the_cpu_and_the_attention_can_be_asked(world):
    assert isinstance(internals.cpu_has_bf16(), bool)
    assert internals.attention_of(Vit.load(world / "tiny", attention="eager").model) == "eager"


def test_a_parser_lists_its_settings():
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--seed")
    assert internals.setting_names(parser) == ["seed"]
