"""The checkpoint format. Only `storage` imports torch."""
