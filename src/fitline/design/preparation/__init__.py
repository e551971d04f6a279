"""What a model does to raw columns before it uses them: filling gaps and pooling rare levels."""
