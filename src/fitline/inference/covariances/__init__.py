"""Each kind of standard error, and the distribution that its statistics are referred to."""
