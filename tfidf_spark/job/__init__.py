"""The batch job: its session, its steps and its progress. Only this layer makes a session."""
