import pytest


@pytest.fixture
def train(run, world, monkeypatch):
    """`train_vit` from the tiny ViT into `out`."""
    from tests.support.training import without_curves  # which loads torch

    without_curves(monkeypatch)

    def train(*flags, dataset=world / "encrypted", **options):
        start = "--model_name_or_path", world / "tiny"
        return run("train_vit", "--dataset", dataset, *start, "--output_dir", "out", *flags, **options)

    return train
