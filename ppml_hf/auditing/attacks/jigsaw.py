"""Where each block belongs. All pictures share one key, so their edges vote together."""

import numpy as np
from numpy.typing import NDArray

from ppml_hf.auditing.attacks.guess import Order

Place = tuple[int, int]
STEPS = ((1, 0), (0, 1))  # to the block below, and to that on the right
CONTINUATION = 0.25  # of an edge's slope. The seam lies half a pixel on, but a slope is noisy, so half of it counts
SELF_PENALTY = 10  # times the worst seam, so that no block is its own neighbour
SEAMS_PER_BLOCK = 20  # that are tried, surest first. A block has two true ones, so later ones are mostly chance


def arrange_blocks(tiles: NDArray[np.uint8]) -> Order:
    """From (pictures, N, patch, patch, 3) tiles, the (side, side) array of the block that belongs at each place."""
    side = round(tiles.shape[1] ** 0.5)
    costs = np.stack([_seam_costs(tiles), _seam_costs(tiles.swapaxes(2, 3))])
    board = np.full((side, side), -1)
    piece = _largest_piece(costs, side)
    top, left = np.min(list(piece), axis=0)
    for (row, column), block in piece.items():
        board[row - top, column - left] = block
    _fill(board, costs)
    return board


def _seam_costs(tiles: NDArray[np.uint8]) -> NDArray[np.float64]:
    """[a, b]: how badly block b fits below block a, with both continued to the seam between them."""

    def seam(edge: int, inner: int) -> NDArray[np.float64]:
        line = (1 + CONTINUATION) * tiles[:, :, edge] - CONTINUATION * tiles[:, :, inner]
        return line.swapaxes(0, 1).reshape(tiles.shape[1], -1)

    last = tiles.shape[2] - 1
    bottom, top = seam(last, max(0, last - 1)), seam(0, min(1, last))
    costs = ((bottom**2).sum(1)[:, None] + (top**2).sum(1) - 2 * bottom @ top.T).clip(0) + 1
    np.fill_diagonal(costs, SELF_PENALTY * costs.max())
    return costs


def _largest_piece(costs: NDArray[np.float64], side: int) -> dict[Place, int]:
    """Join blocks along the surest seams first, where the joined piece neither overlaps nor outgrows the picture."""
    count = side * side
    runner_up = [np.partition(costs, min(1, count - 1), axis).take([min(1, count - 1)], axis) for axis in (1, 2)]
    doubt = costs / np.minimum(*runner_up)
    pieces = [{(0, 0): block} for block in range(count)]
    places: list[Place] = [(0, 0)] * count
    surest = np.argsort(doubt, axis=None)[: SEAMS_PER_BLOCK * count]
    for direction, a, b in np.transpose(np.unravel_index(surest, doubt.shape)):
        if pieces[a] is pieces[b]:
            continue
        down, right = (places[a][axis] + STEPS[direction][axis] - places[b][axis] for axis in (0, 1))
        moved = {(row + down, column + right): block for (row, column), block in pieces[b].items()}
        if moved.keys() & pieces[a].keys() or np.ptp([*moved, *pieces[a]], axis=0).max() >= side:
            continue
        pieces[a].update(moved)
        for place, block in moved.items():
            pieces[block], places[block] = pieces[a], place
    return max(pieces, key=len)


def _fill(board: Order, costs: NDArray[np.float64]) -> None:
    """Put the loose blocks into the holes, starting with the hole that has most neighbours."""
    loose = sorted(set(range(board.size)) - set(board.flat))

    def seams(row: int, column: int) -> list[NDArray[np.float64]]:
        found = []
        for direction, (down, right) in enumerate(STEPS):
            for sign, fits in ((-1, costs[direction]), (1, costs[direction].T)):
                place = row + sign * down, column + sign * right
                if min(place) >= 0 and max(place) < len(board) and board[place] >= 0:
                    found.append(fits[board[place]])
        return found

    while loose:
        hole = max(map(tuple, np.argwhere(board < 0)), key=lambda place: len(seams(*place)))
        board[hole] = loose.pop(int(np.sum(seams(*hole), axis=0)[loose].argmin()))
