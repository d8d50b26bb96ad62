"""How rows travel between stages: in blocks, which Spark moves whole and may compute again."""
