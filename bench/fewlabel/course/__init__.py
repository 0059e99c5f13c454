"""What a class needs: its own copy of the notebooks, and an assignment that is handed out and marked."""
