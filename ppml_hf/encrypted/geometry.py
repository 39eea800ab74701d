"""How a key cuts pictures. It needs no numpy, so that `keygen` starts at once."""

from dataclasses import dataclass, fields

from ppml_hf.errors import PpmlError

MAX_IMAGE_SIZE = 2048
MAX_POSITIONS = 65_536


@dataclass(frozen=True)
class Geometry:
    """How pictures are cut, and how many blocks (N_bs) and values of a block (N_ps) stay in place."""

    image_size: int
    patch_size: int
    fixed_blocks: int
    fixed_pixels: int

    def __post_init__(self) -> None:
        if any(type(getattr(self, part.name)) is not int for part in fields(self)):
            raise PpmlError("The picture size, patch size and fixed counts must be whole numbers.")
        if not 1 <= self.patch_size <= self.image_size <= MAX_IMAGE_SIZE or self.image_size % self.patch_size:
            raise PpmlError(
                f"A picture size of {self.image_size} does not fit a patch size of {self.patch_size}. "
                f"Choose a multiple of the patch size, up to {MAX_IMAGE_SIZE}."
            )
        counts = ("blocks", self.fixed_blocks, self.blocks), ("pixels", self.fixed_pixels, self.values)
        for name, fixed, total in counts:
            if total > MAX_POSITIONS:
                raise PpmlError(f"{total} {name} pass the limit of {MAX_POSITIONS}. Choose another patch size.")
            if not 0 <= fixed <= total:
                raise PpmlError(f"Fixed {name} must be from 0 to {total} at this geometry, not {fixed}.")
            if fixed == total - 1:
                raise PpmlError(
                    f"{fixed} fixed {name} of {total} leave one with nowhere to move. Fix all {total}, or fewer."
                )

    @classmethod
    def scaled(cls, image_size: int, patch_size: int, blocks_of_196: int = 120, pixels_of_768: int = 500) -> "Geometry":
        """One of Horio et al.'s settings, as the same shares at another geometry."""

        def share(fixed: int, of: int, total: int) -> int:
            count = round(fixed * total / of)
            return abs(total - 2) if count == total - 1 else count

        blocks, values = (image_size // max(patch_size, 1)) ** 2, 3 * patch_size**2
        return cls(image_size, patch_size, share(blocks_of_196, 196, blocks), share(pixels_of_768, 768, values))

    @property
    def blocks(self) -> int:
        return (self.image_size // self.patch_size) ** 2

    @property
    def values(self) -> int:
        return 3 * self.patch_size**2

    @property
    def moves_nothing(self) -> bool:
        return self.fixed_blocks == self.blocks and self.fixed_pixels == self.values

    def __str__(self) -> str:
        return (
            f"{self.image_size} pixels in patches of {self.patch_size}, {self.fixed_blocks} of {self.blocks} blocks "
            f"and {self.fixed_pixels} of {self.values} values fixed"
        )
