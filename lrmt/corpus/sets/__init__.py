"""The named sets: where each keeps its files, and how they are laid out."""
