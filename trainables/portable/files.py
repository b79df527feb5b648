"""Turns a form into JSON values and named arrays, and back."""

import dataclasses
import pkgutil
from typing import Any

import numpy as np
from scipy.sparse import csr_array

KINDS = {
    "recommender": "recommender:Recommender",
    "item scores": "item_scores:ItemScores",
    "item weights": "item_weights:ItemWeights",
    "dot products": "vectors:DotProducts",
    "polynomial filter": "graph_filter:PolynomialFilter",
    "mixture": "mixture:Mixture",
    "item factors": "trend:ItemFactors",
    "layers": "fold_in:Layers",
}
"""Every class that an export may hold, under its stored name. A new form takes one line here."""


class Unstorable(TypeError):
    """A form holds something that an export cannot."""


def flatten(value: Any, arrays: dict[str, np.ndarray], name: str) -> Any:
    """Return `value` as JSON values, and add its arrays to `arrays`, each of them once."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        name = next((known for known, array in arrays.items() if array is value), name)
        arrays[name] = value
        return {"kind": "array", "name": name}
    if isinstance(value, tuple | list):
        return [flatten(each, arrays, f"{name}.{n}") for n, each in enumerate(value)]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, csr_array):
        kind, fields = "sparse rows", ["shape", "data", "indices", "indptr"]
    else:
        kind, fields = _kind_of(value), [field.name for field in dataclasses.fields(value)]
    parts = {field: flatten(getattr(value, field), arrays, f"{name}.{field}") for field in fields}
    return {"kind": kind, **parts}


def restore(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Undo `flatten`."""
    if isinstance(value, list):
        return tuple(restore(each, arrays) for each in value)
    if not isinstance(value, dict):
        return value
    parts = {field: restore(each, arrays) for field, each in value.items()}
    kind = parts.pop("kind")
    if kind == "array":
        return arrays[parts["name"]]
    if kind != "sparse rows":
        return _class_of(kind)(**parts)
    matrix = csr_array((parts["data"], parts["indices"], parts["indptr"]), shape=parts["shape"])
    matrix.check_format()  # SciPy's products trust the indices
    return matrix


def _class_of(kind: str) -> type:
    return pkgutil.resolve_name(f"trainables.portable.{KINDS[kind]}")


def _kind_of(value: Any) -> str:
    for kind in KINDS:
        if type(value) is _class_of(kind):
            return kind
    raise Unstorable(f"an export cannot hold a {type(value).__name__}")
