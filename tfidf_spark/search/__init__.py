"""A search over blocks of vectors: the plan, and how queries and indexed rows meet in a task."""
