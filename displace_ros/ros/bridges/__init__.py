"""Small nodes between ours and another stack's. Each imports that stack's messages only when it starts."""
