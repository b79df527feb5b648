"""Finds the built-in studies by name. It imports little, so a mistyped name is refused at once."""

from pathlib import Path

from trainables.errors import match_name

FOLDER = Path(__file__).with_name("studies")


def study_names() -> list[str]:
    """List the built-in studies."""
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


def study_file(reference: str) -> Path:
    """Return the file of a built-in study's name, or of a user's path."""
    if reference.lower().endswith(".toml"):
        return Path(reference).expanduser()
    return FOLDER / f"{match_name('study', reference, study_names())}.toml"
