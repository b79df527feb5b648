"""Turns a `StudyRecord` into tables, figures and a page. It imports neither torch nor MLflow."""

from typing import Any

restore_outputs = True


def report(*arguments: Any) -> None:
    from importlib import import_module

    import_module("study.commands.report").report(*arguments)
