"""Problems in the plane, small enough to see. They run the same functions as the real experiments."""
