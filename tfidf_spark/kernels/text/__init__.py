"""From texts to counts of terms."""
