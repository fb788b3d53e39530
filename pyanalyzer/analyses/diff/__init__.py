"""Compare two models: read each as parts, pair the parts by structure, and let the rules name the changes."""
