"""What is read is all of what was written."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from ppml_hf import PpmlError
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.storage import cards, shards


@pytest.fixture
def written(monkeypatch):
    """Three training shards and one test shard."""
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 1)
    table = pa.table({"image": [{"bytes": np.random.default_rng(row).bytes(3000)} for row in range(8)]})
    for split, count in {"train": 3, "test": 1}.items():
        writer = shards.ShardWriter(Path(), split, table.schema)
        for _ in range(count):
            writer.write(table)
        writer.finish()
    cards.write_card(Path(), cards.data_files(["train", "test"]))
    return list(map(Path, shards.whole_shards(Path())))


def test_any_missing_shard_is_found(written):
    assert len(written) == 4
    for shard in written:
        away = shard.rename("away")
        with pytest.raises(PpmlError, match="missing"):
            shards.whole_shards(Path())
        away.rename(shard)


def test_a_reader_names_a_split_that_is_missing_whole(written):
    written[0].unlink()
    with pytest.raises(PpmlError, match="shards of a split that its card lists are missing"):
        open_splits(Path())


def test_a_strangers_shards_are_counted_by_their_names():
    shards.check_complete(["a/train-00001-of-00002-ab12.parquet", "a/train-00002-of-00002-cd34.parquet", "b.csv"], "a")
    with pytest.raises(PpmlError, match="1 of its 2"):
        shards.check_complete(["train-00000-of-00002.parquet", "test-00000-of-00001.parquet"], "a")
    with pytest.raises(PpmlError, match="two datasets"):
        shards.check_complete(["train-00000-of-00002.parquet", "train-00000-of-00001.parquet"], "a")


def test_zeroed_or_cut_bytes_are_found(written):
    shard, sound = written[0], written[0].read_bytes()
    assert list(shards.sound_batches(shard))
    zeroed = [sound[:at] + bytes(64) + sound[at + 64 :] for at in (4, 40, *range(1000, 24_000, 4000))]
    for damaged in (*zeroed, sound[:1000], b""):
        shard.write_bytes(damaged)
        with pytest.raises(PpmlError, match="damaged"):
            list(shards.sound_batches(shard))
