"""What to run, as data: studies, stored settings, search spaces and the papers' figures."""
