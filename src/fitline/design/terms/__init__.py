"""The functions of a formula. `contract` says what one is, and `catalogue` lists them."""
