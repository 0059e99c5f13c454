"""A job takes runs to a machine with a GPU and no network: `pack` here, `work` there, and `--merge` here again."""
