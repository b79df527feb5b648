"""From a user's log to a dataset."""
