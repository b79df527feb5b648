"""Text for the terminal and for spreadsheets."""
