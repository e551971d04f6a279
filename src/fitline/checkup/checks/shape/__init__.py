"""What the checks of shape share: logs, added terms, and groups of bad rows."""
