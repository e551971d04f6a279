"""How well a model predicts rows that it has not seen, and choosing terms by that."""
