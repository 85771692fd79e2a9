"""Format results as text, Markdown, LaTeX, CSV, JSON and HTML."""
