"""A general reader of tables. It knows column roles, and nothing else of recommenders.

`read.py` is the way in. It opens `files.py`'s files as typed tables (`typed.py`) or as text
(`text.py`), which holds lists (`lists.py`) or columns (`dialect.py`, `delimited.py`). `roles.py`
and `placement.py` say which column is which, and `ids.py` and `values.py` read the cells.
"""
