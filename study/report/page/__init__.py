"""report.html: every study of a results folder, on one page that needs no other file."""
