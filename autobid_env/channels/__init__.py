"""One budget across several channels or platforms, and the code that those problems share."""
