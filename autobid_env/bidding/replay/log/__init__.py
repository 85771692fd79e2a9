"""The schema, reader and cache of an auction log."""
