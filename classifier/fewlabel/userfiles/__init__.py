"""Tables as people save them: reading them, finding their texts and labels, and writing them back."""
