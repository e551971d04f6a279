"""Tries remedies before they are offered, and follows them on request."""
