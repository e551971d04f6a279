"""Text to terms and expressions. Nothing here sees data or evaluates Python."""
