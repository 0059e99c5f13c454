"""Profile -> run specifications -> sweep -> run records."""
