"""Results as readers see them: summaries, and tables of several models."""
