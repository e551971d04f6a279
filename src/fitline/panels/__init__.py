"""The numbers behind the diagnostic plots."""
