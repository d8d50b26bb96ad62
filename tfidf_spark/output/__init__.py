"""An output: its tables and manifest, how it is published, and how it is read again."""
