"""The name of everything in a results folder. docs/results.md says what each holds."""

# At the top of the folder.
MARKER = "recstudy.json"
CELLS = "cells"
SELECTIONS = "selections"
SEARCHES = "searches"
REFITS = "refits"
RECOMMENDATIONS = "recommendations"
PAGE = "report.html"
DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"
PUBLISHED = "published"
LOCK = ".lock"

RESERVED = (
    *(MARKER, CELLS, SELECTIONS, SEARCHES, REFITS, RECOMMENDATIONS),
    *(PAGE, DATABASE, ARTIFACTS, PUBLISHED, LOCK),
)
"""A study's folder has the study's name, so no study may have one of these."""

# In the folder of a cell or of a select stage.
RESULT = "result.json"
RANKS = "ranks.npz"
LISTS = "lists.npz"
WEIGHTS = "weights.pt"
CHECKPOINT = "checkpoint.pt"
PROGRESS = "progress.json"
ERROR = "error.json"
CRASH_LOG = "crash.log"

# In the folder of a search.
JOURNAL = "journal.log"
SEARCH = "search.json"

# In the folder of a study.
PLANS = "plans"
