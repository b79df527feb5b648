"""Declares `list`."""


def list_() -> None:
    """Show the studies, datasets, encoders and losses, with their settings."""
    from study.commands.listing import list_everything

    list_everything()
