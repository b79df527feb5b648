"""Turns a `StudyRecord` into tables, figures and a page. It imports neither torch nor MLflow."""
