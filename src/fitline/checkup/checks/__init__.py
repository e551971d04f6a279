"""The checks, one kind of fault each."""
