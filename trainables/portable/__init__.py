"""Trained models as plain arrays, which score with NumPy and SciPy alone.

These are the names that a model's `portable` method builds on. Nothing in this package may import
another library, or the rest of the project.
"""

from trainables.portable.form import Form, Users
from trainables.portable.item_scores import ItemScores
from trainables.portable.item_weights import ItemWeights
from trainables.portable.vectors import DotProducts

__all__ = ["DotProducts", "Form", "ItemScores", "ItemWeights", "Users"]
