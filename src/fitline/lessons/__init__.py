"""Worked arithmetic and simulations, as numbers. `render` puts them into words and pictures."""
