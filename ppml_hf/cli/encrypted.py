"""Commands for encrypted pictures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.picture_options import picture_reading
from ppml_hf.cli.startup import import_without_torch
from ppml_hf.errors import listing
from ppml_hf.privacy import protection
from ppml_hf.reporting import say, warn
from ppml_hf.storage import layouts
from ppml_hf.storage.outputs import check_free

if TYPE_CHECKING:
    from ppml_hf.encrypted.owner.export import Export
    from ppml_hf.encrypted.owner.key import Key

app = Typer()
StoredAs = Annotated[
    Literal["bmp", "png"], Option(help="bmp is the fastest; png is the compact one, for uploads. Both are lossless.")
]


def _is_one_picture(source: str) -> bool:
    return Path(source).exists() and not Path(source).is_dir() and Path(source).suffix.lower() != ".parquet"


def _caveat(key: "Key") -> None:
    warn(f"This key moves nothing. {protection.PLAIN}" if key.geometry.moves_nothing else protection.PICTURES)


def _summary(export: "Export", out: Path) -> None:
    total = sum(export.rows.values())
    splits = ", ".join(f"{count:,} {split}" for split, count in export.rows.items())
    say(
        f"Wrote {out}: {splits}; {export.size / 1e6:,.1f} MB, {export.size / total / 1e3:,.1f} kB a picture.",
        headline=True,
    )


@app.command(epilog=protection.PICTURES)
def keygen(
    path: Annotated[Path, Argument(metavar="KEY", help="The new key file.")],
    fixed_blocks: Annotated[
        int | None, Option(help="How many of a picture's blocks stay in place (N_bs).", show_default="120 of 196")
    ] = None,
    fixed_pixels: Annotated[
        int | None, Option(help="How many of a block's colour values stay in place (N_ps).", show_default="500 of 768")
    ] = None,
    image_size: Annotated[int, Option(help="Pictures are brought to this width and height.")] = 224,
    patch_size: Annotated[int, Option(help="The model's patch size.")] = 16,
) -> None:
    """Write a new key for encrypting pictures. An existing file is never replaced."""
    from ppml_hf.encrypted.owner.key import Key

    key = Key.generate(fixed_blocks, fixed_pixels, image_size, patch_size)
    key.save(path)
    say(f"Wrote {path}: key {key.id} ({key.geometry}).", headline=True)
    say("Back it up, and keep it from the provider. A model trained under it is useless without it.")
    if key.geometry.moves_nothing:
        _caveat(key)
    say(f"Next: `ppml-hf encrypt PICTURES encrypted --key {path} --holdout 0.2`.")


@app.command(epilog=protection.PICTURES)
@with_flags(reading=picture_reading)
def encrypt(
    source: options.Source,
    out: options.Out,
    key_file: options.KeyFile,
    reading: dict[str, Any],
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Pass a column on, in the clear. Repeatable.")] = None,
    holdout: Annotated[
        float | None,
        Option(
            metavar="F", help="Make a test split of about this share of the people. Each stays on one side, always."
        ),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COL", help="With --holdout: a column of larger units, such as families, that stay on one side."
        ),
    ] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="Mix a folder's classes, for training from a stream.")] = False,
    encoding: StoredAs = "bmp",
    overwrite: options.Overwrite = False,
) -> None:
    """Encrypt a dataset into a folder, or one picture into a PNG."""
    from ppml_hf.encrypted.owner.key import Key

    key, one = Key.load(key_file), _is_one_picture(source) and out.suffix != ""
    check_free(
        out,
        layouts.ENCRYPTED_PICTURE if one else layouts.ENCRYPTED_DATASET,
        overwrite,
        [source, key_file],
    )
    import_without_torch("datasets")
    from ppml_hf.encrypted.owner.export import export_encrypted, export_picture
    from ppml_hf.encrypted.owner.transforms import Encrypt

    if one:
        transform = Encrypt(key, window=reading.get("window"), mask=reading.get("mask"))
        export_picture(Path(source), out, transform, overwrite, reading.get("frames"))
        say(f"Wrote {out}, under key {key.id}.", headline=True)
        step = f"`ppml-hf predict {out} --model MODEL --key {key_file}`"
    else:
        dividing: dict[str, Any] = {"holdout": holdout, "group": group, "shuffle": shuffle}
        export = export_encrypted(
            source, out, key, keep=keep or (), encoding=encoding, overwrite=overwrite, **dividing, **reading
        )
        _summary(export, out)
        say(f"In the clear: {listing(export.clear)}. Dropped: {listing(export.dropped)}.")
        if export.classes:
            say(f"The provider reads the class names: {listing(export.classes, 12)}.")
        step = f"look at {export.sheet}, which shows what the provider will see. Then `ppml-hf push {out} NAME/DATASET`"
    _caveat(key)
    say(f"Next: {step}.")


@app.command()
def decrypt(
    source: options.Source,
    out: options.Out,
    key_file: options.KeyFile,
    num_proc: options.NumProc = 1,
    skip_bad: options.SkipBad = False,
    image_column: options.ImageColumn = None,
    encoding: StoredAs = "bmp",
    revision: options.Revision = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Decrypt a dataset or one picture. Pictures come back at the key's size."""
    from ppml_hf.encrypted.owner.key import Key

    key = Key.load(key_file)
    check_free(
        out,
        layouts.DECRYPTED_PICTURE if _is_one_picture(source) else layouts.DECRYPTED_DATASET,
        overwrite,
        [source, key_file],
    )
    import_without_torch("datasets")
    from ppml_hf.encrypted.owner.export import export_decrypted, export_picture
    from ppml_hf.encrypted.owner.transforms import Decrypt

    transform = Decrypt(key, image_column, encoding)
    if _is_one_picture(source):
        export_picture(Path(source), out, transform, overwrite)
        say(f"Wrote {out}.", headline=True)
    else:
        export = export_decrypted(
            source, out, transform, overwrite, num_proc=num_proc, skip_bad=skip_bad, revision=revision
        )
        _summary(export, out)
        say("Next: open it with `datasets.load_dataset`. The pictures are plain, so keep them at home.")
