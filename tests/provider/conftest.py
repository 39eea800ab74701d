import pytest


@pytest.fixture
def train(run, world):
    """`train_vit` from the tiny ViT into `out`."""

    def train(*flags, dataset=world / "encrypted", **options):
        start = "--model_name_or_path", world / "tiny"
        return run("train_vit", "--dataset", dataset, *start, "--output_dir", "out", *flags, **options)

    return train
