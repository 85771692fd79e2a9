"""Reading users' tables, and writing files atomically."""
