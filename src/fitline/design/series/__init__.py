"""Series in time: their calendar, and the earlier and later values that lags need."""
