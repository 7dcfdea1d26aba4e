"""The user's table: its rows, who they are of, and the columns that a question is asked of. It knows no study."""
