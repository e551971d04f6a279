"""Where files are: finding them, fetching them from a URL, and unpacking them."""
