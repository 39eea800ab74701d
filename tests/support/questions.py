"""Hostile questions, made from honest ones by their field types alone. A question here is its JSON, as plain values."""

import copy
import pkgutil
from functools import cache
from importlib import import_module
from itertools import product

import numpy as np
from msgspec import inspect

import ppml_hf
from ppml_hf.analyses.owner.gate import LARGEST, LARGEST_WHOLE
from ppml_hf.analyses.rounds import Question

PAST_THE_GATE = 2.0**600
REALS = 0.0, -1.0, 5e-324, 1e-29, 1e15, LARGEST, -LARGEST, PAST_THE_GATE, 1.7e308
WHOLES = 0, -1, 1, 2, 7, 10**6, LARGEST_WHOLE, -(2**63)
TIES = 4  # draws of each tie. Where a site rounds wrongly, one draw shows it only about two times in three
UNTYPED = inspect.AnyType()
type_info = cache(inspect.type_info)


def every_kind():
    """The package's subclasses of Question that have none of their own."""
    for module in pkgutil.walk_packages(ppml_hf.__path__, "ppml_hf."):
        source = module.module_finder.find_spec(module.name).loader.get_source(module.name) or ""
        if "ppml_hf.analyses.rounds import" in source and "class " in source and "import torch" not in source:
            import_module(module.name)

    def leaves(kind):
        children = [child for child in kind.__subclasses__() if child.__module__.startswith("ppml_hf.")]
        return set().union(*map(leaves, children)) if children else {kind}

    return leaves(Question)


def without_none(kind, value):
    """Of several kinds of question, the one that `value` is."""
    if not isinstance(kind, inspect.UnionType):
        return kind
    members = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
    tag = value.get("ask") if isinstance(value, dict) else None
    return next((member for member in members if tag and getattr(member, "tag", None) == tag), members[0])


def part_type(kind, key):
    """The declared type of a record's field, or of an item of a dictionary, tuple or list."""
    if isinstance(kind, inspect.StructType):
        return next((field.type for field in kind.fields if field.encode_name == key), UNTYPED)
    if isinstance(key, str):
        return getattr(kind, "value_type", UNTYPED)
    if isinstance(kind, inspect.TupleType) and key < len(kind.item_types):
        return kind.item_types[key]
    return getattr(kind, "item_type", UNTYPED)


def fields(value, kind, generator, path=()):
    """The path, value and declared type of every part. Of a list, one item stands for all."""
    if isinstance(kind, inspect.UnionType):
        yield path, value, inspect.NoneType()
    kind = without_none(kind, value)
    yield path, value, kind
    keys = []
    if isinstance(value, dict):
        keys = [name for name in value if name != "ask"]
    elif isinstance(value, list) and value:
        keys = [int(generator.integers(len(value)))]
    for key in keys:
        yield from fields(value[key], part_type(kind, key), generator, (*path, key))


def replaced(whole, path, value):
    if not path:
        return value
    changed = copy.copy(whole)
    changed[path[0]] = replaced(whole[path[0]], path[1:], value)
    return changed


def numbers_of(value):
    """A list as an array, or None where it is no array of numbers."""
    try:
        array = np.array(value)
    except ValueError:
        return None
    return array if array.size and array.dtype.kind in "if" else None


def extremes(value, kind, names, generator):
    """What else a part might hold: the ends of its declared range, and the worst that its type allows."""
    if isinstance(kind, inspect.NoneType):
        return [None]
    if isinstance(kind, inspect.LiteralType):
        return list(kind.values)
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        ends = [getattr(kind, end, None) for end in ("ge", "le")]
        for end, inward in (("gt", np.inf), ("lt", -np.inf)):
            if getattr(kind, end, None) is not None:
                ends.append(float(np.nextafter(getattr(kind, end), inward)))
        return [end for end in ends if end is not None] + list(WHOLES if isinstance(value, int) else REALS)
    if isinstance(value, str):
        return ["", *names]
    if isinstance(value, dict):
        return other_keys(value, names) if isinstance(kind, inspect.DictType | inspect.AnyType) else []
    if isinstance(value, list):
        return [[], value[:-1], value + value[-1:], value[::-1], [value], *extreme_arrays(value, generator)]
    return [[0.0, 1.0], 1]  # in place of None


def other_keys(entries, names):
    items = list(entries.items())
    added = [entries | {name: item} for name in names for _, item in items[:1]]
    return [{}, dict(items[1:]), *added]


def extreme_arrays(value, generator):
    if (array := numbers_of(value)) is None:
        return []
    if array.dtype.kind == "i":
        found = [np.full(array.shape, whole) for whole in WHOLES]
        found.append(generator.choice([array.min(), array.max()], array.shape))
    else:
        found = [np.full(array.shape, real) for real in REALS]
        for size in (1e-300, 1.0, 1e8, LARGEST, PAST_THE_GATE):
            drawn = size * generator.uniform(-1, 1, array.shape)
            found += [drawn, size * np.sign(drawn)]
    return [changed.tolist() for changed in found]


def bent(question, kind, names, generator):
    """With one part changed. Each part is as likely as any other, however many extremes it has."""
    parts = list(fields(question, type_info(kind), generator))
    while True:
        path, value, declared = parts[generator.integers(len(parts))]
        if others := extremes(value, declared, names, generator):
            return replaced(question, path, others[generator.integers(len(others))])


def variants(question, kind, generator):
    """With every combination of its choices and flags, as each may take a path of its own through a site."""
    choices = {}
    for path, _, declared in fields(question, type_info(kind), generator):
        if not all(isinstance(key, str) for key in path):
            continue
        if isinstance(declared, inspect.LiteralType):
            choices[path] = declared.values
        elif isinstance(declared, inspect.BoolType):
            choices[path] = False, True
    for combination in product(*choices.values()):
        for path, value in zip(choices, combination, strict=True):
            question = replaced(question, path, value)
        yield question


def tied(question, kind, generator):
    """Each matrix in turn, with huge rows or columns that are all but equal, so that the last bit of a sum decides."""
    for path, value, _ in fields(question, type_info(kind), generator):
        array = numbers_of(value) if isinstance(value, list) else None
        if array is None or array.ndim != 2 or array.dtype.kind != "f":
            continue
        rows, columns = array.shape
        sizes = (LARGEST / 2, PAST_THE_GATE) * TIES
        for size, shape, apart in product(sizes, ((1, columns), (rows, 1)), (0, 1e-16)):
            matrix = size * generator.uniform(-1, 1, shape) * (1 + apart * generator.normal(size=array.shape))
            yield replaced(question, path, matrix.tolist())


def lengths(value):
    if isinstance(value, dict):
        return set().union(*map(lengths, value.values()))
    return {len(value)}.union(*map(lengths, value)) if isinstance(value, list) else set()


def stretched(items, length):
    """Rising numbers go on rising. Any other list repeats."""
    array = numbers_of(items)
    if array is not None and array.ndim == 1 and array.dtype.kind == "f" and (np.diff(array) > 0).all():
        return np.linspace(array[0], array[-1] + (len(array) == 1), length).tolist()
    return [items[place % len(items)] for place in range(length)]


def resized(value, kind, sizes):
    """Every list whose length is a key of `sizes` gets the new one, so that shapes that agreed still do."""
    kind = without_none(kind, value)
    if isinstance(value, dict):
        return {name: resized(item, part_type(kind, name), sizes) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [resized(item, part_type(kind, place), sizes) for place, item in enumerate(value)]
    if items and len(items) in sizes and not isinstance(kind, inspect.TupleType):
        return stretched(items, sizes[len(items)])
    return items


def reshaped(question, kind):
    """Each dimension in turn is emptied, shortened and lengthened, alone and with the one that is one longer."""
    for length in sorted(lengths(question) - {0}):
        for other in (0, length - 1, length + 1):
            for sizes in ({length: other}, {length: other, length + 1: other + 1}):
                yield resized(question, type_info(kind), sizes)


def swollen(question, kind, length, generator):
    """Each list in turn at this length, and then each dimension."""
    for path, value, _ in fields(question, type_info(kind), generator):
        if isinstance(value, list) and value:
            yield replaced(question, path, stretched(value, length))
    for old in sorted(lengths(question) - {0}):
        if old + 1 in lengths(question):
            yield resized(question, type_info(kind), {old: length, old + 1: length + 1})
        yield resized(question, type_info(kind), {old: length})
