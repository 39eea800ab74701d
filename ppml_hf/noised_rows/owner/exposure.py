"""What the clear cells of a table would give away. It reads sensitive cells, so it is for the owner's eyes only."""

import numpy as np

from ppml_hf.data.tables import values
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import argument, listing
from ppml_hf.storage.records import Integers

MOST_ROWS, MOST_COLUMNS, MOST_LEVELS = 5000, 300, 100  # every pair of columns is tried, so these bound the time
CLEAR_BINS = 8  # a clear number is cut so coarsely that half of a small table still fills each bin
TIE_BREAK = 1e-6  # where the counts in a bin are equal, the guess is the commonest value of all
CHANCE_DEVIATIONS = 2  # a gain of fewer standard deviations may be luck
# Shares of a blind guess's error that a guess removes: enough to tell the owner of, and enough to refuse a release
TELLING, GIVEN_AWAY = 0.25, 0.75


def giveaways(rows: Rows, schema: Schema, share: float = TELLING) -> dict[str, list[str]]:
    """For each sensitive column, the clear ones that foretell it on their own, the label among them.

    The guess is learned on half of the people and tried on the others. A number is guessed as low or high.
    """
    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS])
    people = rows.person_numbers()
    halves, weights = people % 2, 1 / np.bincount(people)[people]
    clear = {column.name: _levels(rows, column, CLEAR_BINS) for column in schema.clear[:MOST_COLUMNS]}
    if rows.labels is not None:
        clear[schema.label] = rows.labels.clip(0, MOST_LEVELS)

    def errors(seen: Integers, secret: Integers) -> float:
        shape = (2, seen.max() + 1, secret.max() + 1)
        counts = np.bincount(np.ravel_multi_index((halves, seen, secret), shape), weights, np.prod(shape))
        counts = counts.reshape(shape)
        guesses = (counts + TIE_BREAK * counts.sum(1, keepdims=True)).argmax(2)
        return float(weights[guesses[1 - halves, seen] != secret].sum())

    found = {}
    for column in schema.sensitive[:MOST_COLUMNS] if len(rows) else ():
        secret = _levels(rows, column, 2)
        blind = np.sort(np.bincount(secret, weights))[:-1].sum()  # the errors of always guessing the commonest
        enough = max(share * blind, CHANCE_DEVIATIONS * np.sqrt(blind), 1)
        if telling := [name for name, seen in clear.items() if blind - errors(seen, secret) >= enough]:
            found[column.name] = telling
    return found


def _levels(rows: Rows, column: Column, bins: int) -> Integers:
    if column.type == "category":
        return values.distinct(rows.features[column.name])[1].clip(0, MOST_LEVELS)
    numbers = rows.numbers(column.name)
    finite = np.isfinite(numbers)
    if len(edges := np.unique(numbers[finite])) > bins:
        edges = np.unique(np.quantile(numbers[finite], np.arange(1, bins) / bins))
    return np.where(finite, np.searchsorted(edges, numbers), len(edges) + 1)


def giveaway_warnings(found: dict[str, list[str]], schema: Schema) -> list[str]:
    by_columns = {}
    for column in schema.clear:
        if foretold := [name for name, telling in found.items() if column.name in telling]:
            by_columns[column.name] = foretold
    warnings = []
    if by_columns:
        pairs = "; ".join(
            f"{name} gives away {listing(foretold, 4)}" for name, foretold in list(by_columns.items())[:10]
        )
        warnings.append(
            f"Clear columns give sensitive ones away, whatever ε is: {pairs}. Make those clear columns sensitive too."
        )
    if by_label := [name for name, telling in found.items() if schema.label in telling]:
        warnings.append(
            f"The label {schema.label} is clear in a release of rows, and says much about {listing(by_label)}. "
            "Only a summary hides it."
        )
    return warnings


def cautions(rows: Rows, schema: Schema) -> list[str]:
    """What an owner must know before choosing which columns stay clear."""
    clear = listing([*(column.name for column in schema.clear), f"the label {schema.label}"], 40)
    advice = (
        f" A column that identifies no one can still be private, as an HIV result is: name such a column with "
        f"{argument('sensitive')}."
    )
    published = f"In a release of rows, every clear cell is published as it is, with no noise: {clear}."
    return [published + (advice if schema.clear else ""), *giveaway_warnings(giveaways(rows, schema), schema)]
